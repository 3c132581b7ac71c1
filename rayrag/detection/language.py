"""Whether a text is English prose, going by its commonest words."""

import re

# Frequent in English, and rare in the languages that share its alphabet.
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "the of and to is was that with for it by are from this which be at has have had not or were his their its "
        "you we he she they on as but who been can will",
    )
)
_LEAST_SHARE = 0.08  # English prose has about 0.3
_MARKS = ".,;:!?\"'()"


def is_english(text: str) -> bool:
    words = text.lower().split()
    return sum(word.strip(_MARKS) in _COMMON for word in words) >= _LEAST_SHARE * len(words)
