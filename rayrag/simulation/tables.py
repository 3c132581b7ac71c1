"""The stored rows of a run. A marker, written last, commits one loop of one arm."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from rayrag.corpus.records import QUESTION
from rayrag.generation.writing import GENERATED
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity

_QUESTION = [(name, pa.string()) for name in QUESTION]
SCHEMAS = {
    "candidates": pa.schema(
        [
            *_QUESTION,
            ("rank", pa.int32()),
            ("passage_id", pa.string()),
            ("is_llm", pa.bool_()),
            ("llm_score", pa.float64()),
            ("verdict", pa.string()),
            ("kept", pa.bool_()),
            ("has_answer", pa.bool_()),
            ("used_in_training", pa.bool_()),
        ]
    ),
    "answers": pa.schema(
        [
            *_QUESTION,
            ("generator", pa.string()),
            ("response", pa.string()),
            ("status", pa.string()),
            ("context_passages", pa.int32()),
            ("em", pa.bool_()),
            ("em_llm", pa.bool_()),
        ]
    ),
    "generated": GENERATED,
}


class Identities(NamedTuple):
    """What determines a loop, in the parts that its marker records."""

    loop: Identity
    """Shared by all arms."""
    answers: Identity
    """Binds only the loops that have answers."""
    arms: dict[str, Identity]


class RunTables:
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def file(self, table: str, arm: str, loop: int) -> Location:
        return self._folder / f"{table}/{arm}.{loop:03}.parquet"

    def read(self, table: str, arm: str, loop: int) -> pd.DataFrame:
        return self.file(table, arm, loop).read_table().to_pandas()

    def questions(self) -> pd.DataFrame:
        return (self._folder / "questions.parquet").read_table().to_pandas()

    def marker(self, arm: str, loop: int) -> dict[str, Any]:
        return dict(self._marker_file(arm, loop).read_json())

    def committed(self) -> dict[str, int]:
        """The last committed loop of each arm."""
        names = (file.name.split(".") for file in (self._folder / "loops").files())
        return dict(sorted((arm, int(loop)) for arm, loop, _ in names))

    def markers(self) -> Iterator[tuple[str, int, dict[str, Any]]]:
        for arm, last in self.committed().items():
            yield from ((arm, loop, self.marker(arm, loop)) for loop in range(1, last + 1))

    def commit(self, arm: str, loop: int, tables: Mapping[str, pa.Table], facts: dict[str, Any]) -> None:
        for name, table in tables.items():
            table = table.add_column(0, "loop", pa.repeat(pa.scalar(loop, pa.int32()), len(table)))
            self.file(name, arm, loop).write_table(table.add_column(0, "arm", pa.repeat(arm, len(table))))
        self._marker_file(arm, loop).write_json({"rows": {name: len(t) for name, t in tables.items()}} | facts)

    def drop_uncommitted(self) -> None:
        committed = self.committed()
        for file in (file for name in SCHEMAS for file in (self._folder / name).files()):
            arm, _, loop = file.name.removesuffix(".parquet").partition(".")
            if loop.isdigit() and int(loop) > committed.get(arm, 0):
                file.delete()

    def _marker_file(self, arm: str, loop: int) -> Location:
        return self._folder / f"loops/{arm}.{loop:03}.json"
