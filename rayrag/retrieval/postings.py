"""The inverted index of one segment. It keeps counts, not scores, so segments can be combined exactly."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.kernels import Array, invert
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
    """Term i has the entries from offsets[i] to offsets[i + 1] of `rows` and `counts`."""
    rows: Array
    counts: Array
    length_codes: Array
    totals: Array
    """The number of rows that have a term, and the sum of their exact lengths."""

    @classmethod
    def build(cls, texts: Sequence[str], analyzer: Analyzer) -> "Postings":
        # Analysing is the slow part, so it is done once per distinct word.
        split = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
        words = split.flatten().dictionary_encode()
        analysed = [analyzer.term_ids(word) for word in words.dictionary.to_pylist()]
        word_starts = np.cumsum([0, *map(len, analysed)])
        ids = np.fromiter(itertools.chain.from_iterable(analysed), np.uint64, word_starts[-1])
        terms, word_terms = np.unique(ids, return_inverse=True)
        offsets, rows, counts, lengths = invert(
            split.offsets.to_numpy(), words.indices.to_numpy(), word_starts, word_terms, len(terms)
        )
        codes = (np.searchsorted(CODED_LENGTHS, lengths, side="right") - 1).astype(np.uint8)
        totals = np.array([np.count_nonzero(lengths), lengths.sum()], np.int64)
        # Read-only like a mapped segment, so that one compiled kernel serves both.
        for array in (rows, counts, codes):
            array.flags.writeable = False
        return cls(terms, offsets, rows, counts, codes, totals)

    @classmethod
    def map(cls, folder: Path) -> "Postings":
        return cls(*(np.asarray(np.load(folder / f"{f.name}.npy", mmap_mode="r")) for f in fields(cls)))

    def save(self, folder: Location) -> None:
        for field in fields(self):
            buffer = io.BytesIO()
            np.save(buffer, getattr(self, field.name))
            (folder / f"{field.name}.npy").write_bytes(buffer.getbuffer())

    def spans(self, term_ids: Array) -> Array:
        """Where each term's entries start and end. An absent term has none."""
        bounds = [np.searchsorted(self.terms, term_ids, side) for side in ("left", "right")]
        return np.asarray(self.offsets[np.stack(bounds, axis=1)])
