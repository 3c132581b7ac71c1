"""The kept and the rejected documents, with all their columns and their verdicts."""

import itertools
import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rayrag.detection.policy import LLM
from rayrag.detection.sifting import SCORE_KEY, VERDICT_KEY
from rayrag.scanning.ledger import Ledger
from rayrag.scanning.reading import Rows
from rayrag.storage.location import Location

PARTS = ("kept", "rejected")


def write_split(corpus: Iterable[Rows], ledger: Ledger, out: Location) -> None:
    """A pair of files for each input file, and one pair for all that have no columns.

    JSON stays JSON Lines, as its rows need not share a schema. All else becomes Parquet, which a spreadsheet does
    not take for formulas.
    """
    by_file = itertools.groupby(corpus, lambda rows: rows.part.file if rows.part.batch else None)
    for number, (file, some) in enumerate(by_file):
        stem = f"{number:05}-{file.name.partition('.')[0] if file else 'documents'}"
        with ExitStack() as stack:
            sinks: dict[str, Any] = {}
            for rows in some:
                scores, verdicts = zip(*ledger.decided(rows.positions.tolist(), rows.keys()), strict=True)
                tagged = _tagged(rows, scores, verdicts)
                for part in PARTS:
                    mine = [(verdict == LLM) == (part == "rejected") for verdict in verdicts]
                    if part not in sinks:
                        sinks[part] = _open(out / f"{part}/{stem}", tagged, stack)
                    if isinstance(tagged, list):
                        sinks[part].write(b"".join(itertools.compress(tagged, mine)))
                    elif any(mine):
                        sinks[part].write_table(tagged.filter(mine))


def _tagged(rows: Rows, scores: Sequence[float | None], verdicts: Sequence[str]) -> pa.Table | list[bytes]:
    batch = rows.part.batch
    original = batch.original() if batch else rows.part.documents.select(["id", "title", "text"])
    if isinstance(original, list):
        records = (
            original[at] | {VERDICT_KEY: v, SCORE_KEY: s}
            for at, v, s in zip(rows.chosen, verdicts, scores, strict=True)
        )
        return [json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n" for record in records]
    table = original.take(rows.chosen)
    table = table.drop_columns([name for name in (VERDICT_KEY, SCORE_KEY) if name in table.column_names])
    return table.append_column(VERDICT_KEY, pa.array(verdicts)).append_column(SCORE_KEY, pa.array(scores, pa.float64()))


def _open(stem: Location, like: pa.Table | list[bytes], stack: ExitStack) -> Any:
    is_json = isinstance(like, list)
    file = Location(f"{stem}.{'jsonl' if is_json else 'parquet'}")
    path = file.path if file.is_remote else str(stack.enter_context(file.appearing()))
    stream = stack.enter_context(file.filesystem.open_output_stream(path, compression=None))
    return stream if isinstance(like, list) else stack.enter_context(pq.ParquetWriter(stream, like.schema))
