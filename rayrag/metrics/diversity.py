"""How alike the passages of a context are."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

_ORDERS = (1, 2, 3)


def self_bleu(texts: Sequence[str]) -> float:
    """The mean BLEU-3 of each of two or more texts against the others, on lower-case words and without smoothing."""
    grams = list(map(_grams, texts))
    return sum(_bleu(own, [*grams[:at], *grams[at + 1 :]]) for at, own in enumerate(grams)) / len(grams)


def _bleu(own: list[set[int]], others: list[list[set[int]]]) -> float:
    if not own[-1]:
        return 0.0
    precisions = (1 - len(mine.difference(*theirs)) / len(mine) for mine, *theirs in zip(own, *others, strict=True))
    length = len(own[0])
    closest = min((len(other[0]) for other in others), key=lambda words: (abs(words - length), words))
    return float(math.prod(precisions) ** (1 / len(_ORDERS)) * math.exp(min(0, 1 - closest / length)))


@lru_cache(maxsize=512)
def _grams(text: str) -> list[set[int]]:
    """Each repeat of an n-gram is a member of its own, so that a set difference clips counts as BLEU does."""
    words = re.findall(r"\w+", text.lower())
    counts = (Counter(zip(*(words[start:] for start in range(order)), strict=False)) for order in _ORDERS)
    return [{hash((gram, n)) for gram, count in counted.items() for n in range(count)} for counted in counts]
