"""The inverted index of one segment. It keeps counts, not scores, so segments can be combined exactly."""

import itertools
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from rayrag.corpus.records import contents_of
from rayrag.retrieval.analyzer import NEVER_LAST, WORD_BYTES, Analyzer
from rayrag.retrieval.indexing_kernels import count_terms, invert, number_words
from rayrag.storage.arrays import Array, map_array, write_array
from rayrag.storage.location import Location

# Lucene stores a length in one byte: exact below 40, then 24 plus a number with four significant bits.
CODED_LENGTHS = np.array(
    [*range(40), *(24 + (mantissa << shift) for shift in range(1, 28) for mantissa in range(8, 16))], np.int64
)


@dataclass(frozen=True)
class Postings:
    terms: Array
    """Sorted term ids."""
    offsets: Array
    """Term i has the entries from offsets[i] to offsets[i + 1] of `rows` and `pair_numbers`."""
    rows: Array
    pair_numbers: Array
    pairs: Array
    """The distinct pairs of a term's count in a row and that row's coded length."""
    bounds: Array
    """Per term, such a pair that none of its postings can outscore, whatever the corpus's statistics."""
    totals: Array
    """The number of rows, the number that have a term, and the sum of their exact lengths."""

    @classmethod
    def build(cls, passages: pa.Table, analyzer: Analyzer) -> Postings:
        # Analysing is the slow part, so it is done once per distinct word.
        row_starts, words, distinct = _words(contents_of(passages, "\n").combine_chunks())
        analysed = list(map(analyzer.term_ids, distinct))
        word_starts = np.cumsum([0, *map(len, analysed)], dtype=np.uint32)
        ids = np.fromiter(itertools.chain.from_iterable(analysed), np.uint64, word_starts[-1])
        terms, word_terms = np.unique(ids, return_inverse=True)
        *counted, lengths = count_terms(row_starts, words, word_starts, word_terms.astype(np.uint32), len(terms))
        codes = (np.searchsorted(CODED_LENGTHS, lengths, side="right") - 1).astype(np.uint8)
        offsets, rows, numbers, pairs, bounds = invert(*counted, codes, len(terms))
        numbers = numbers.astype(np.uint16 if len(pairs) <= 1 << 16 else np.uint32)
        totals = np.array([len(lengths), np.count_nonzero(lengths), lengths.sum()], np.int64)
        # Read-only like a mapped segment, so that one compiled kernel serves both.
        rows.flags.writeable = numbers.flags.writeable = False
        return cls(terms, offsets, rows, numbers, pairs, bounds, totals)

    @classmethod
    def map(cls, folder: Path) -> Postings:
        return cls(*(map_array(folder / f"{field.name}.npy") for field in fields(cls)))

    def save(self, folder: Location) -> None:
        for field in fields(self):
            write_array(folder / f"{field.name}.npy", getattr(self, field.name))

    def find(self, term_ids: Array) -> tuple[Array, Array]:
        """Where each term's entries start and end, and its bound. An absent term has no entries, and a count of 0."""
        at = np.searchsorted(self.terms, term_ids)
        present = at < len(self.terms)
        present[present] = self.terms[at[present]] == term_ids[present]
        bounds = np.zeros((len(at), 2), np.uint16)
        bounds[present] = self.bounds[at[present]]
        return np.stack([self.offsets[at], self.offsets[at + present]], axis=1), bounds


def _words(texts: pa.Array) -> tuple[Array, Array, list[str]]:
    _, offsets, text = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1].copy()
    readable = np.frombuffer(text or b"", np.uint8)
    readable.flags.writeable = False
    row_starts, words, spelled = number_words(readable, bounds, WORD_BYTES, NEVER_LAST)
    return row_starts, words, spelled.tobytes().decode().split("\n")[:-1]
