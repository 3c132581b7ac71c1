"""The one reader of tables: delimited text, JSON, JSON Lines, Parquet and Arrow."""

import io
from collections.abc import Iterator, Sequence
from functools import cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rayrag.corpus.delimited import read_delimited
from rayrag.corpus.files import MappedFile, bounded_lines, format_of, open_bytes
from rayrag.corpus.json_objects import read_objects
from rayrag.corpus.rows import BATCH_ROWS, Batch, Row, column_name, grouped, name_in
from rayrag.storage.location import Location


def read_rows(file: Location, key_names: Sequence[str], headerless: Sequence[str] = ()) -> Iterator[Row]:
    for batch in read_batches(file, key_names, headerless):
        yield from map(batch.row, range(batch.size))


def read_batches(
    file: Location, key_names: Sequence[str], headerless: Sequence[str] = (), bare_quotes: bool = False
) -> Iterator[Batch]:
    """Rows with their column names in snake case.

    The header of a delimited file is the first line that has one of `key_names`. `headerless` names the
    columns of DPR's question files, which have no header and end each line with a list. `bare_quotes`: a
    tab-separated file may leave its quotes unescaped, as MRPC and GLUE do, and so has one row a line.
    """
    for number, batch in enumerate(_batches(file, key_names, headerless, bare_quotes)):
        for role, stated in file.roles if isinstance(file, MappedFile) and not number else ():
            if batch.column(role) is None:
                raise batch.row(0).error(f"no column {stated} among {', '.join(batch.row(0).cells):.300}")
        yield batch


def _batches(file: Location, key_names: Sequence[str], headerless: Sequence[str], bare_quotes: bool) -> Iterator[Batch]:
    kind = format_of(file)
    with open_bytes(file) as stream:
        if kind in ("parquet", "arrow", "feather"):
            first = 1
            for columns in _record_batches(stream, kind):
                yield _arrow_batch(file, first, columns)
                first += len(columns)
            return
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        if kind in ("csv", "tsv", "txt"):
            yield from read_delimited(file, bounded_lines(file, text), key_names, headerless, bare_quotes)
        else:
            found = read_objects(file, text, lambda record: any(name_in(file, name) in key_names for name in record))
            rows = ((size, Row(file, place, _cells(file, record), line)) for size, place, record, line in found)
            yield from map(_object_batch, grouped(rows))


def _record_batches(stream: IO[bytes], kind: str) -> Iterator[pa.RecordBatch]:
    if kind == "parquet":
        yield from pq.ParquetFile(stream, pre_buffer=False).iter_batches(BATCH_ROWS, use_threads=False)
        return
    # Arrow has two layouts: the file, which Feather is, and the stream, which Hugging Face's `save_to_disk` writes.
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    yield from filter(len, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader)


def _cells(file: Location, record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(file, MappedFile):
        return {name_in(file, name): value for name, value in record.items()}
    return {column_name(name): value for name, value in record.items()}


def _arrow_batch(file: Location, first: int, given: pa.RecordBatch) -> Batch:
    columns = given.rename_columns([name_in(file, name) for name in given.schema.names])
    by_name = dict(zip(columns.schema.names, columns.columns, strict=True))
    records = cache(columns.to_pylist)
    return Batch(
        len(columns), by_name.get, lambda at: Row(file, f"row {first + at}", records()[at]), lambda: pa.table(given)
    )


def _object_batch(rows: list[Row]) -> Batch:
    names = set().union(*(row.cells for row in rows))
    return Batch(
        len(rows),
        lambda name: [row.cells.get(name) for row in rows] if name in names else None,
        rows.__getitem__,
        lambda: [row.original() for row in rows],
    )
