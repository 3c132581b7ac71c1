"""Parts of a text: windows that a detector can read whole, and random excerpts."""

import math
import random
import re

Span = tuple[int, int]

_WORD = re.compile(r"\S+")


def windows(text: str, size: int | None) -> list[Span]:
    """The fewest windows of `size` words that cover the text, overlapping evenly. None leaves the text whole."""
    if size is None or len(text.split(maxsplit=size)) <= size:
        return [(0, len(text))]
    words = [word.span() for word in _WORD.finditer(text)]
    count = math.ceil(len(words) / size)
    firsts = ((len(words) - size) * number // (count - 1) for number in range(count))
    return [(words[first][0], words[first + size - 1][1]) for first in firsts]


def excerpt(text: str, length: int, stream: random.Random) -> str:
    """`length` words, opening in mid-sentence like a window or like a paragraph."""
    words = text.split()
    starts = range(max(1, len(words) - length + 1))
    openings = [at for at in starts if words[at][0].isupper() and (at == 0 or words[at - 1].endswith("."))]
    start = stream.choice(openings if openings and stream.random() < 0.5 else starts)
    return " ".join(words[start : start + length])
