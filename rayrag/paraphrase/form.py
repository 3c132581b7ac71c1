"""Giving human and LLM text the same spacing and length, so that neither tells the label."""

import re
import unicodedata
from typing import NamedTuple

from rayrag.corpus.sentences import sentence_starts
from rayrag.hashing import derive_seed

_MOST_DROPPED, _LEAST_WORDS = 4, 4
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
# The spaces that tokenised corpora put around punctuation.
_LOOSE = re.compile(r" (?=[,.;:!?%)\]]+(?:[ \"']|$))| (?=(?:'(?:s|re|ve|ll|d|m)|n't)\b)|(?<=[(\[$]) ")
_QUOTED = re.compile(r'(?<![^ (\[])" ?([^"]*?) ?"')


class Text(NamedTuple):
    text: str
    prompt_words: int = 0
    """How many of its first words are the prompt, which a person wrote."""

    @property
    def completion(self) -> str:
        return " " + " ".join(self.text.split()[self.prompt_words :]) if self.prompt_words else self.text


def tidy(text: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_QUOTES).split())
    return _QUOTED.sub(r'"\1"', _LOOSE.sub("", plain))


def matched(human: Text, llm: Text) -> tuple[str, str]:
    """Both a little shorter than the shorter, so that both stop in mid-sentence, and with a capital and no stop."""
    length = min(len(human.text.split()), len(llm.text.split()))
    length = max(length - 1 - derive_seed(human.text) % _MOST_DROPPED, min(length, _LEAST_WORDS))
    return _cut(human, length), _cut(llm, length)


def _cut(text: Text, length: int) -> str:
    """A short piece of a long text comes from after its prompt, and opens a sentence if it can."""
    words, start = text.text.split(), 0
    if 2 * text.prompt_words > length:
        last = len(words) - length
        openings = (at for at in sentence_starts(words) if text.prompt_words <= at <= last)
        start = next(openings, min(text.prompt_words, last))
    piece = " ".join(words[start : start + length]).rstrip(".!?,;:\"') ")
    return piece[:1].upper() + piece[1:]
