"""The human side of a data set: a sample of pairs, and the prompts that they give."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from rayrag.config.schema import PairSource, ParaphraseConfig
from rayrag.corpus.pairs import Pair, read_pairs
from rayrag.errors import UserError
from rayrag.hashing import digest
from rayrag.paraphrase.form import tidy

log = logging.getLogger(__name__)

_LEAST_PARAPHRASE_TOKENS = 10


class Item(NamedTuple):
    source: str
    number: int
    document: str
    paraphrase: str
    prompt_tokens: int
    is_summarized: bool


def sample_items(config: ParaphraseConfig, seed: int, tokenizer: Any, new_tokens: int) -> list[Item]:
    """No text occurs twice, and no prompt, as greedy decoding would repeat its output.

    A document is cut to what a generator can match with `new_tokens`.
    """
    items: list[Item] = []
    seen: set[str] = set()
    for name, source in config.sources.items():
        pairs = sorted(read_pairs(source.file), key=lambda pair: digest(seed, pair.document, pair.paraphrase))
        mine = list(itertools.islice(_usable(name, source, pairs, seen, tokenizer, new_tokens), config.pairs))
        if not mine:
            raise UserError(f"{source.file} has no paraphrase pair within paraphrase.sources.{name}'s limits on tokens")
        if len(mine) < config.pairs:
            log.info("%s has only %d distinct pairs within the limits on tokens", name, len(mine))
        items += mine
    return items


def _usable(
    name: str, source: PairSource, pairs: list[Pair], seen: set[str], tokenizer: Any, new_tokens: int
) -> Iterator[Item]:
    numbers = itertools.count(1)
    for pair in pairs:
        prompt_tokens = source.prompt_tokens or (30 if pair.is_summary else 5)
        least = max(source.min_tokens or (30 if pair.is_summary else 10), prompt_tokens + 1)
        document, paraphrase = tidy(pair.document), tidy(pair.paraphrase)
        ends, paraphrase_ends = token_ends(tokenizer, document), token_ends(tokenizer, paraphrase)
        if not least <= len(ends) <= source.max_tokens:
            continue
        if not min(least, _LEAST_PARAPHRASE_TOKENS) <= len(paraphrase_ends) <= source.max_tokens:
            continue
        names = {text.casefold() for text in (document, paraphrase, document[: ends[prompt_tokens - 1]])}
        if len(names) < 3 or not seen.isdisjoint(names):
            continue
        seen |= names
        document = opening(document, ends, prompt_tokens + new_tokens)
        is_summarized = pair.is_summary and source.summarize
        yield Item(name, next(numbers), document, paraphrase, prompt_tokens, is_summarized)


def token_ends(tokenizer: Any, text: str) -> list[int]:
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    return [end for _, end in encoded["offset_mapping"]]


def opening(text: str, ends: list[int], tokens: int) -> str:
    """The first tokens, and the rest of the word that they end in: a model would glue another ending to it."""
    end = text.find(" ", ends[:tokens][-1])
    return text if end < 0 else text[:end]
