"""Passages in Parquet shards, fetched by position without holding the text in memory.

The Parquet is uncompressed and plainly encoded, so each value lies in the file as a length and its UTF-8 bytes.
A table of those positions beside the file lets a fetch read just the values, where Parquet would decode a row group.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rayrag.corpus.records import PASSAGES
from rayrag.errors import StageError
from rayrag.storage.arrays import Array, map_array, map_bytes, prefetch, write_array
from rayrag.storage.location import Location

GROUP_ROWS = 2048
_LENGTH_BYTES = 4


def write_passages(file: Location, positions: Location, passages: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(passages.cast(PASSAGES), sink, row_group_size=GROUP_ROWS, data_page_size=1 << 30, **plain)
    contents = sink.getvalue()
    layout = pq.read_metadata(pa.BufferReader(contents))
    starts = np.zeros((len(PASSAGES), len(passages)), np.min_scalar_type(contents.size))
    for column, name in enumerate(PASSAGES.names):
        lengths = pc.binary_length(passages[name]).to_numpy()
        for group, first in enumerate(range(0, len(passages), GROUP_ROWS)):
            # A column chunk is one page, which ends with its values.
            chunk, sizes = layout.row_group(group).column(column), lengths[first : first + GROUP_ROWS] + _LENGTH_BYTES
            to_end = np.cumsum(sizes[::-1])[::-1]
            starts[column, first : first + GROUP_ROWS] = chunk.data_page_offset + chunk.total_compressed_size - to_end
        if not np.array_equal(_lengths_at(contents, starts[column]), lengths):
            raise StageError(f"pyarrow {pa.__version__} did not lay out {file} as rayrag expects")
    file.write_bytes(contents)
    write_array(positions, starts)


class PassageShard:
    def __init__(self, file: Path, positions: Path) -> None:
        self._path = file
        self._starts = map_array(positions)
        self._contents = map_bytes(file)
        if self._contents[-4:].to_pybytes() != b"PAR1":
            raise StageError(f"{file} is damaged")

    def __len__(self) -> int:
        return int(self._starts.shape[1])

    def fetch(self, rows: Array, columns: Sequence[str] = tuple(PASSAGES.names)) -> pa.Table:
        """`rows` ascend, without repeats."""
        starts = {name: self._starts[PASSAGES.names.index(name), rows].astype(np.int64) for name in columns}
        for name, column in starts.items():
            prefetch(self._path, column, 1024 if name == "text" else 64)
        return pa.table({name: self._values(column) for name, column in starts.items()})

    def _values(self, starts: Array) -> pa.Array:
        if not len(starts):
            return pa.array([], pa.large_string())
        # As an Arrow array over the whole file, in which every other element is the gap between two values.
        bounds = np.stack([starts, starts + _lengths_at(self._contents, starts)], axis=1).ravel() + _LENGTH_BYTES
        if (np.diff(bounds) < 0).any() or bounds[-1] > self._contents.size:
            raise StageError(f"{self._path} is damaged")
        whole = pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, [None, pa.py_buffer(bounds), self._contents])
        return whole.take(np.arange(0, len(bounds), 2))


def _lengths_at(contents: pa.Buffer, starts: Array) -> Array:
    return np.asarray(np.ndarray(contents.size - _LENGTH_BYTES + 1, "<u4", contents, strides=(1,))[starts])
