"""What a trained detector sees of a text: the same cut and spelling, whoever wrote it."""

import unicodedata
from dataclasses import dataclass

import regex

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
# Cyrillic and Greek letters that are swapped in for Latin ones to slip past detectors.
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0441\u0435\u0456\u0458\u043e\u0440\u0455\u0445\u0443\u04bb\u0501\u03bf\u03bd"
    "\u0410\u0412\u0421\u0415\u041d\u0406\u0408\u041a\u041c\u041e\u0420\u0405\u0422\u0425"
    "\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u03a5\u0396",
    "aceijopsxyhdovABCEHIJKMOPSTXABEHIKMNOPTXYZ",
)
_STRAY = regex.compile(r'[\p{Cf}\p{DI}*#`]|(?<=")"|\s+(?=[,.;:!?)](?:\s|$))|(?<=\()\s+')
_SKIPPED_WORDS = 2


@dataclass(frozen=True)
class TextView:
    max_words: int

    def of(self, text: str) -> str:
        """Without the opening words and the last one, which tell a cut window from a whole paragraph."""
        words = _STRAY.sub("", unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS | _LOOK_ALIKES)).split()
        return " ".join((words[_SKIPPED_WORDS:-1] or words)[: self.max_words])
