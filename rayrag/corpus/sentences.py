"""Where English sentences start."""

import itertools
import re
from collections.abc import Sequence

_END = re.compile(r"""[.!?]["')\]\u201d]*$""")
_ABBREVIATION = re.compile(r"\W*((\w\.)+|(Mrs?|Ms|Dr|Prof|St|Jr|Sr|Gen|Sen|Rep|Gov|No|vs)\.)")


def sentence_starts(words: Sequence[str]) -> list[int]:
    """The positions of the words that open a sentence, after the first."""
    return [
        at
        for at, (before, word) in enumerate(itertools.pairwise(words), 1)
        if _END.search(before) and not _ABBREVIATION.fullmatch(before) and not word[0].islower()
    ]


def sentence_windows(text: str, size: int) -> list[str]:
    """Runs of `size` sentences."""
    words = text.split()
    bounds = [0, *sentence_starts(words)[size - 1 :: size], len(words)]
    return [" ".join(words[start:end]) for start, end in itertools.pairwise(bounds)]
