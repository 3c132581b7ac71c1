"""A long text as windows that a detector can read whole."""

import math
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
