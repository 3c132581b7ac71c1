"""Texts, or pairs of a question and a text, as a classifier's inputs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

_QUESTION_CHARACTERS = 4000
_MOST_CHARACTERS_PER_TOKEN = 24

Inputs = dict[str, torch.Tensor]


def encode(tokenizer: Any, texts: Sequence[str], questions: Sequence[str] | None, limit: int) -> Any:
    # The tokenizer would read all of a long text, and of a long pair build every combination of the parts it cuts off.
    columns = [[text[: _MOST_CHARACTERS_PER_TOKEN * max(limit, 512)] for text in texts]]
    if questions is not None:
        columns.insert(0, [question[:_QUESTION_CHARACTERS] for question in questions])
    limit = min(limit, tokenizer.model_max_length)
    return tokenizer(*columns, truncation=True, max_length=limit, return_attention_mask=False)


def padded(tokenizer: Any, encoded: Mapping[str, Sequence[Sequence[int]]], rows: Sequence[int]) -> Inputs:
    """`tokenizer.pad` would give the same, but too slowly to feed a GPU."""
    lengths = np.array([len(encoded["input_ids"][at]) for at in rows])
    is_real = np.arange(lengths.max()) < lengths[:, None]
    is_real = is_real if tokenizer.padding_side == "right" else is_real[:, ::-1]
    inputs = {"attention_mask": torch.from_numpy(is_real.astype(np.int64))}
    for name, column in encoded.items():
        values = np.full(is_real.shape, tokenizer.pad_token_id if name == "input_ids" else 0, np.int64)
        values[is_real] = np.fromiter(itertools.chain.from_iterable(column[at] for at in rows), np.int64)
        inputs[name] = torch.from_numpy(values)
    return inputs
