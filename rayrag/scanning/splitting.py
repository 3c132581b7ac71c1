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


def write_split(corpus: Iterable[Rows], ledger: Ledger, out: Location) -> int:
    """A pair of files for each input file, and one pair for all that have no columns.

    JSON stays JSON Lines, as its rows need not share a schema. All else becomes Parquet, which a spreadsheet does
    not take for formulas. Known provenance outranks the detector; this gives the number of such rows.
    """
    count = 0
    by_file = itertools.groupby(corpus, lambda rows: rows.part.file if rows.part.batch else None)
    for number, (file, some) in enumerate(by_file):
        stem = f"{number:05}-{file.name.partition('.')[0] if file else 'documents'}"
        with ExitStack() as stack:
            sinks: dict[str, Any] = {}
            for rows in some:
                found, known = ledger.decided(rows.positions.tolist(), rows.keys()), rows.provenance()
                count += len(known) - known.count(None)
                scores, verdicts = zip(*((None, k) if k else f for f, k in zip(found, known, strict=True)), strict=True)
                tagged = _tagged(rows, scores, verdicts)
                for part in PARTS:
                    mine = [(verdict == LLM) == (part == "rejected") for verdict in verdicts]
                    if part not in sinks:
                        sinks[part] = _open(out / f"{part}/{stem}", tagged, stack)
                    if isinstance(tagged, list):
                        sinks[part].write(b"".join(itertools.compress(tagged, mine)))
                    elif any(mine):
                        sinks[part].write_table(tagged.filter(mine))
    return count


def _tagged(rows: Rows, scores: Sequence[float | None], verdicts: Sequence[str]) -> pa.Table | list[bytes]:
    batch = rows.part.batch
    original = batch.original() if batch else rows.part.documents.select(["id", "title", "text"])
    if isinstance(original, list):
        tags = ({VERDICT_KEY: verdict, SCORE_KEY: score} for verdict, score in zip(verdicts, scores, strict=True))
        return [_with_tags(original[at], mine) for at, mine in zip(rows.chosen, tags, strict=True)]
    # Arrow cannot take rows from a column of string views.
    plain = [f.with_type(pa.large_string()) if f.type == pa.string_view() else f for f in original.schema]
    table = original.cast(pa.schema(plain)).take(rows.chosen)
    for name, value in rows.partition().items():
        table = table if name in table.column_names else table.append_column(name, pa.repeat(value, len(table)))
    table = table.drop_columns([name for name in (VERDICT_KEY, SCORE_KEY) if name in table.column_names])
    return table.append_column(VERDICT_KEY, pa.array(verdicts)).append_column(SCORE_KEY, pa.array(scores, pa.float64()))


def _with_tags(line: str, tags: dict[str, Any]) -> bytes:
    """The line stays as it was typed, unless it has such tags already."""
    if '"llm_' in line or not line[1:-1].strip():
        line = json.dumps(json.loads(line) | tags, ensure_ascii=False)
    else:
        line = f"{line[:-1]}, {json.dumps(tags)[1:]}"
    return line.encode(errors="backslashreplace") + b"\n"


def _open(stem: Location, like: pa.Table | list[bytes], stack: ExitStack) -> Any:
    is_json = isinstance(like, list)
    file = Location(f"{stem}.{'jsonl' if is_json else 'parquet'}")
    path = file.path if file.is_remote else str(stack.enter_context(file.appearing()))
    stream = stack.enter_context(file.filesystem.open_output_stream(path, compression=None))
    return stream if isinstance(like, list) else stack.enter_context(pq.ParquetWriter(stream, like.schema))
