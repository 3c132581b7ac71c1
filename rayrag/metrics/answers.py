"""Whether a passage or a response holds an answer."""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

_TOKEN = regex.compile(r"[\p{L}\p{N}\p{M}]+|[^\p{Z}\p{C}]")
_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def has_answer(passage: str, answers: Sequence[str]) -> bool:
    """DPR's rule: all of an answer's tokens, in a row."""
    tokens = _tokens(passage)
    return any(wanted in tokens for wanted in map(_tokens, answers) if wanted.strip())


def answer_spans(passage: str, answers: Sequence[str]) -> list[tuple[int, int]]:
    """Where that rule finds them, in order and without overlap."""
    matches = list(_TOKEN.finditer(passage))
    words = [unicodedata.normalize("NFD", match[0]).lower() for match in matches]
    wanted = sorted(filter(None, (_tokens(answer).split() for answer in answers)), key=len, reverse=True)
    spans, at, openings = [], 0, {answer[0] for answer in wanted}
    while at < len(words):
        length = words[at] in openings and next((len(a) for a in wanted if words[at : at + len(a)] == a), 0)
        if length:
            spans.append((matches[at].start(), matches[at + length - 1].end()))
        at += length or 1
    return spans


def matched_answers(response: str, answers: Sequence[str]) -> list[str]:
    """The answers that pass EM, which in the RAD paper is a substring test after normalisation."""
    text = _normalised(response)
    # An answer such as "The The" or "A" normalises to nothing, which any text would contain.
    return [a for a in answers if (_normalised(a) in text if _normalised(a) else has_answer(response, [a]))]


@lru_cache(maxsize=1 << 15)
def _tokens(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(unicodedata.normalize('NFD', text))).lower()} "


def _normalised(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())
