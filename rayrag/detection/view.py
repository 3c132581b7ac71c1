"""What a trained detector sees of a text: the same cut and spelling, whoever wrote it."""

import unicodedata
from dataclasses import dataclass

import regex

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
_STRAY = regex.compile(r'[\p{Cf}*#`]|(?<=")"|\s+(?=[,.;:!?)](?:\s|$))|(?<=\()\s+')
_SKIPPED_WORDS = 2


@dataclass(frozen=True)
class TextView:
    max_words: int

    def of(self, text: str) -> str:
        """Without the opening words and the last one, which tell a cut window from a whole paragraph."""
        words = _STRAY.sub("", unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)).split()
        return " ".join((words[_SKIPPED_WORDS:-1] or words)[: self.max_words])
