"""The z-score of a text's green tokens."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from rayrag.config.schema import WatermarkConfig
from rayrag.models.loading import load_tokenizer
from rayrag.storage.arrays import Array
from rayrag.watermark.green_lists import GreenLists


class WatermarkDetector:
    """With several specs, a text gets its highest score."""

    def __init__(self, specs: Sequence[WatermarkConfig]) -> None:
        self._tests = [(load_tokenizer(spec.tokenizer, spec.revision), GreenLists(spec)) for spec in specs]

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        if not texts:
            return []
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        scores = [z_scores(tokenizer(list(texts), **options)["input_ids"], lists) for tokenizer, lists in self._tests]
        return list(np.max(scores, axis=0).tolist())


def z_scores(rows: Sequence[Sequence[int]], lists: GreenLists) -> Array:
    """A pair of tokens counts once in a text, however often it is repeated. A text without a pair scores 0."""
    size, gamma = lists.vocab_size, lists.spec.gamma
    ids = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
    row = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    is_pair = (row[:-1] == row[1:]) & (ids[:-1] < size) & (ids[1:] < size)
    # In order of the previous token, so that each green list is fetched once.
    pairs, row = np.divmod(np.unique(((ids[:-1] * size + ids[1:]) * len(rows) + row[1:])[is_pair]), len(rows))
    previous, token = np.divmod(pairs, size)
    contexts, starts = np.unique(previous, return_index=True)
    runs = list(zip(contexts.tolist(), itertools.pairwise([*starts.tolist(), len(pairs)]), strict=True))
    byte, found = token >> 3, np.empty(len(pairs), np.uint8)

    def look_up(some: list[tuple[int, tuple[int, int]]]) -> None:
        for context, (start, end) in some:
            found[start:end] = lists.after(context)[byte[start:end]]

    with ThreadPoolExecutor(count := torch.get_num_threads()) as threads:
        list(threads.map(look_up, (runs[first::count] for first in range(count))))
    green, total = np.bincount(row, found >> (token & 7) & 1, len(rows)), np.bincount(row, minlength=len(rows))
    return np.asarray((green - gamma * total) / np.sqrt(total.clip(1) * gamma * (1 - gamma)))
