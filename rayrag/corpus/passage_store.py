"""Passages in Parquet shards, fetched by position without holding the text in memory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rayrag.corpus.records import Passage
from rayrag.storage.location import Location

_COLUMNS = ("id", "text", "title", "document_id")
_GROUP_ROWS = 256  # a fetch decodes one group


def write_passages(file: Location, passages: Sequence[Passage]) -> None:
    columns = {name: pa.array([getattr(p, name) for p in passages], pa.string()) for name in _COLUMNS}
    file.write_table(pa.table(columns), row_group_size=_GROUP_ROWS, use_dictionary=False, write_statistics=False)


class PassageShard:
    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path, memory_map=True)

    def ids(self) -> list[str]:
        return list(self._file.read(["id"])["id"].to_pylist())

    def fetch(self, rows: Sequence[int]) -> dict[int, Passage]:
        wanted = np.unique(np.asarray(rows, dtype=np.int64))
        groups, starts = np.unique(wanted // _GROUP_ROWS, return_index=True)
        passages: dict[int, Passage] = {}
        for group, members in zip(groups.tolist(), np.split(wanted, starts[1:]), strict=False):
            table = self._file.read_row_group(group, use_threads=False).take(members % _GROUP_ROWS)
            columns = (table[name].to_pylist() for name in _COLUMNS)
            passages.update(zip(members.tolist(), map(Passage, *columns), strict=True))
        return passages
