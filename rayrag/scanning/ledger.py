"""Which rows a corpus has, and which texts have verdicts. It lies in a temporary file, so memory stays flat."""

import itertools
import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rayrag.detection.policy import ABSTAIN, LLM
from rayrag.errors import StageError
from rayrag.storage.arrays import Array
from rayrag.storage.location import Location
from rayrag.storage.work_store import read_parts, write_part

_DECISION = [
    ("llm_score", pa.float64()),
    ("verdict", pa.string()),
    ("reason", pa.string()),
    ("spans", pa.list_(pa.list_(pa.int32()))),
]
VERDICTS = pa.schema([("key", pa.binary(16)), *_DECISION])
SCORES = pa.schema([("id", pa.string()), *_DECISION, ("row", pa.int64())])
_JOINED = "FROM rows LEFT JOIN verdicts USING (key)"
_ROWS_AT_ONCE = 20_000


class Ledger:
    def __init__(self, work: Location, columns: Sequence[str]) -> None:
        """`work` holds the verdicts of earlier scans, by the hash of the text. `columns` are those to break down by."""
        self._work, self._columns = work, list(columns)
        self._db = sqlite3.connect("")
        groups = "".join(f", group_{at}" for at in range(len(columns)))
        self._db.executescript(
            f"""PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000;
            CREATE TABLE rows (row INTEGER PRIMARY KEY, id TEXT, key BLOB{groups});
            CREATE TABLE verdicts (key BLOB PRIMARY KEY, llm_score, verdict, reason, spans) WITHOUT ROWID;"""
        )
        for verdicts in read_parts(work):
            self._note(verdicts)

    def add_rows(self, *columns: Sequence[Any]) -> None:
        """Positions from 1, ids, keys, and each column to break down by."""
        self._db.executemany(f"INSERT INTO rows VALUES ({','.join('?' * len(columns))})", zip(*columns, strict=True))

    def unscored(self) -> Array:
        """By position: whether it is the first row of a text that has no verdict."""
        wanted = np.zeros((self._one("SELECT max(row) FROM rows") or 0) + 1, bool)
        firsts = self._db.execute(f"SELECT min(row) {_JOINED} WHERE verdict IS NULL GROUP BY key")
        while some := firsts.fetchmany(_ROWS_AT_ONCE):
            wanted[np.ravel(some)] = True
        return wanted

    def commit(self, verdicts: pa.Table) -> None:
        write_part(self._work, verdicts)
        self._note(verdicts)

    def scores(self) -> Iterator[pa.Table]:
        rows = self._db.execute(f"SELECT id, llm_score, verdict, reason, spans, row {_JOINED} ORDER BY row")
        while some := rows.fetchmany(_ROWS_AT_ONCE):
            columns: list[Any] = list(zip(*some, strict=True))
            if None in columns[2]:
                raise changed_meanwhile()
            columns[4] = [json.loads(spans) if spans else [] for spans in columns[4]]
            yield pa.table(columns, schema=SCORES)

    def decided(self, positions: Sequence[int], keys: Sequence[bytes]) -> list[tuple[float | None, str]]:
        """The score and verdict of consecutive rows, which must still have these keys."""
        query = f"SELECT key, llm_score, verdict {_JOINED} WHERE row BETWEEN ? AND ? ORDER BY row"
        rows = self._db.execute(query, (positions[0], positions[-1])).fetchall()
        if [row[0] for row in rows] != list(keys):
            raise changed_meanwhile()
        return [row[1:] for row in rows]

    def counts(self, column: str | None = None, limit: int = 1) -> list[dict[str, Any]]:
        """Of all rows, or of the largest groups of a column."""
        group = "''" if column is None else f"group_{self._columns.index(column)}"
        query = f"""SELECT {group}, count(*), sum(verdict = '{LLM}'), sum(verdict = '{ABSTAIN}') {_JOINED}
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?"""
        names = ("value", "documents", "flagged", "abstained")
        return [dict(zip(names, row, strict=True)) for row in self._db.execute(query, (limit,))]

    def abstentions(self) -> dict[str, int]:
        return dict(self._db.execute(f"SELECT reason, count(*) {_JOINED} WHERE verdict = '{ABSTAIN}' GROUP BY 1"))

    def repeated_ids(self) -> int:
        """The rows whose id an earlier row has."""
        return int(self._one("SELECT count(*) - count(DISTINCT id) FROM rows"))

    def highest(self, count: int) -> list[int]:
        """The positions of the flagged rows that score highest."""
        query = f"SELECT row {_JOINED} WHERE verdict = '{LLM}' ORDER BY llm_score DESC, row LIMIT ?"
        return list(itertools.chain(*self._db.execute(query, (count,))))

    def close(self) -> None:
        self._db.close()

    def _note(self, verdicts: pa.Table) -> None:
        *columns, spans = verdicts.to_pydict().values()
        rows = zip(*columns, (json.dumps(mine) if mine else None for mine in spans), strict=True)
        self._db.executemany("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?)", rows)

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]


def changed_meanwhile() -> StageError:
    return StageError("the corpus changed during the scan. Run it again: only the changes are scored")
