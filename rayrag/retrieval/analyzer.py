"""Text to terms, as pyserini's English analyser does it."""

import regex
import Stemmer
import xxhash

from rayrag.config.schema import IndexConfig

_STOP_LIST = """a an and are as at be but by for if in into is it no not of on or such that the their then there these
they this to was will with"""

# Unicode's word boundaries (UAX #29), which Lucene's StandardTokenizer follows.
_TOKEN = regex.compile(
    r"""
    [\p{Han}\p{Hiragana}]
    | _* [[\p{L}\p{Nd}\p{Nl}]--[\p{Han}\p{Hiragana}]] (?:
        [[\p{L}\p{Nd}\p{Nl}\p{M}_\xad]--[\p{Han}\p{Hiragana}]]
        | (?<=[\p{L}\p{M}]) [.:'\u2018\u2019\xb7] (?=\p{L})
        | (?<=\p{Nd}) [.,;'\u2018\u2019] (?=\p{Nd})
    )*
    """,
    regex.VERBOSE | regex.VERSION1,
)
_SYLLABLE = regex.compile("[aeiouy][^aeiouy]")
_POSSESSIVES = ("'s", "\u2019s")


class Analyzer:
    def __init__(self, config: IndexConfig) -> None:
        self._stemmer = Stemmer.Stemmer("porter", 0) if config.stemming else None
        self._stopwords = frozenset(_STOP_LIST.split() if config.stopwords else ())

    def terms(self, text: str) -> list[str]:
        tokens = _TOKEN.findall(text.lower())
        if self._stemmer is None:
            return [token for token in tokens if token not in self._stopwords]
        tokens = [token[:-2] if token.endswith(_POSSESSIVES) else token for token in tokens]
        return [self._stem(token) for token in tokens if token not in self._stopwords]

    def term_ids(self, text: str) -> list[int]:
        """64-bit hashes, so that shards agree on a term without sharing a vocabulary."""
        return [xxhash.xxh3_64_intdigest(term.encode()) for term in self.terms(text)]

    def _stem(self, token: str) -> str:
        """Snowball has Porter's algorithm as published; Lucene has his three later amendments too."""
        assert self._stemmer is not None
        if len(token) <= 2:
            return token
        stem: str = self._stemmer.stemWord(token)
        if stem.endswith("logi") and _SYLLABLE.search(stem[:-4]):
            return stem[:-1]
        if stem.endswith("bli") and _SYLLABLE.search(stem[:-3]):
            return str(self._stemmer.stemWord(stem[:-1] + "e"))
        return stem
