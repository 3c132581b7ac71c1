"""Every model output of a run, by the hash of all that determines it."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from rayrag.errors import DamagedError
from rayrag.storage.location import Location


class WorkStore:
    """Small immutable Parquet parts from one writer. The first value for a key wins."""

    def __init__(self, folder: Location, borrowed: Sequence[Location] = ()) -> None:
        self._folder = folder
        self.values = _read([folder])
        self._borrowed = _read(borrowed)

    def borrow(self, keys: Sequence[bytes]) -> None:
        """Copy what other runs have for these keys, so that this run's store is whole without them."""
        self.commit({key: self._borrowed.pop(key) for key in keys if key in self._borrowed})

    def commit(self, outputs: dict[bytes, Any], keep_empty: bool = True) -> None:
        new = {key: value for key, value in outputs.items() if key not in self.values}
        # An endpoint's empty reply may be a passing fault, which a later run should not inherit.
        lasting = {key: json.dumps(value) for key, value in new.items() if keep_empty or value != ""}
        if lasting:
            table = pa.table({"key": pa.array(lasting, pa.binary(16)), "value": list(lasting.values())})
            write_part(self._folder, table)
        self.values.update(new)


def write_part(folder: Location, table: pa.Table) -> None:
    """Names sort by time."""
    (folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet").write_table(table)


def read_parts(folder: Location) -> Iterator[pa.Table]:
    for part in folder.files():
        try:
            yield part.read_table()
        except DamagedError:
            raise DamagedError(f"{part} is damaged. Delete it, and its work will be redone") from None


def _read(folders: Sequence[Location]) -> dict[bytes, Any]:
    values: dict[bytes, Any] = {}
    for table in (table for folder in folders for table in read_parts(folder)):
        for key, value in zip(table["key"].to_pylist(), table["value"].to_pylist(), strict=True):
            values.setdefault(key, json.loads(value))
    return values
