"""Text to terms, as pyserini's English analyser does it."""

import numpy as np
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
# Lets compiled code cut a text into words that `terms` treats as it would within the text. An ASCII letter maps to
# its lower case, and an ASCII character that is never inside a token to 0.
WORD_BYTES = np.array(
    [b if b > 127 else ord(chr(b).lower()) * (chr(b).isalnum() or chr(b) in "_.:',;") for b in range(256)], np.uint8
)
NEVER_LAST = np.isin(np.arange(256), list(b".:',;"))
_SYLLABLE = regex.compile("[aeiouy][^aeiouy]")
_POSSESSIVES = ("'s", "\u2019s")


class Analyzer:
    def __init__(self, config: IndexConfig) -> None:
        self._stemmer = Stemmer.Stemmer("porter", 0) if config.stemming else None
        self._stopwords = frozenset(_STOP_LIST.split() if config.stopwords else ())

    def terms(self, text: str) -> list[str]:
        tokens = _TOKEN.findall(text.lower())
        if self._stemmer:
            tokens = [token[:-2] if token.endswith(_POSSESSIVES) else token for token in tokens]
        return [self._stem(token) for token in tokens if token not in self._stopwords]

    def term_ids(self, text: str) -> list[int]:
        """64-bit hashes, so that shards agree on a term without sharing a vocabulary."""
        if text.isascii() and text.isalnum():  # most of a shard's distinct words: one token, and no possessive
            word = text.lower()
            return [] if word in self._stopwords else [xxhash.xxh3_64_intdigest(self._stem(word).encode())]
        return [xxhash.xxh3_64_intdigest(term.encode()) for term in self.terms(text)]

    def signature(self) -> list[str]:
        """Differs if a new release of the stemmer or of this module would no longer find an index's terms."""
        return self.terms("The dog's generously running, possibly U.S. analogies: 3.14 caf\xe9s \u6771\u4eac")

    def _stem(self, token: str) -> str:
        """Snowball has Porter's algorithm as published; Lucene has his three later amendments too."""
        if self._stemmer is None or len(token) <= 2:
            return token
        stem: str = self._stemmer.stemWord(token)
        if stem.endswith("logi") and _SYLLABLE.search(stem[:-4]):
            return stem[:-1]
        if stem.endswith("bli") and _SYLLABLE.search(stem[:-3]):
            return str(self._stemmer.stemWord(stem[:-1] + "e"))
        return stem
