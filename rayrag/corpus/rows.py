"""The one reader of tables: delimited text, JSON, JSON Lines, Parquet and Arrow."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import IO, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rayrag.corpus.files import MAX_CHARACTERS, MappedFile, bounded_lines, format_of, open_bytes
from rayrag.corpus.json_objects import read_objects
from rayrag.corpus.records import whole_characters
from rayrag.errors import UserError
from rayrag.storage.location import Location

_HEADER_SEARCH_LINES = 30
_DELIMITERS = "\t,;|"
_BARE_CELL = re.compile(r'(?<![^\t])"[^\t\r\n]*')
_MAP_THEM = "Settings such as columns.text=NAME and columns.question=NAME name your own"
_BATCH_ROWS = 2048
_BATCH_CHARACTERS = 1 << 24

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Row:
    file: Location
    place: str
    cells: dict[str, Any]
    original: Callable[[], str] = str
    """A JSON object with its own names and numbers, on one line."""

    def get(self, names: Sequence[str]) -> Any:
        return next((self.cells[name] for name in names if self.cells.get(name) is not None), None)

    def text(self, names: Sequence[str]) -> str:
        value = self.get(names)
        if isinstance(value, list | dict | bytes):
            raise self.error(f"{names[0]} must be text, not a {type(value).__name__}")
        return "" if value is None else whole_characters(str(value).strip())

    def require(self, names: Sequence[str]) -> None:
        if not any(name in self.cells for name in names):
            raise self.error(f"no {' or '.join(names)} among {', '.join(self.cells):.300}. {_MAP_THEM}")

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.file}, {self.place}: {cause}")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, for readers that work on whole columns."""

    size: int
    column: Callable[[str], Sequence[Any] | pa.Array | None]
    row: Callable[[int], Row]
    original: Callable[[], pa.Table | list[str]] = list
    """The rows under the file's own column names: JSON as lines, and all else as a table."""

    def text(self, names: Sequence[str], trim: bool = True) -> pa.Array:
        """As Row.text, but null where a row has none of the columns."""
        try:
            columns = [_as_text(column) for column in map(self.column, names) if column is not None]
        except (pa.ArrowException, UnicodeEncodeError):
            rows = map(self.row, range(self.size))
            return pa.array([None if row.get(names) is None else row.text(names) for row in rows], pa.large_string())
        if not columns:
            return pa.nulls(self.size, pa.large_string())
        cells = pc.coalesce(*columns) if columns[1:] else columns[0]
        return pc.utf8_trim_whitespace(cells) if trim else cells


def _as_text(column: Sequence[Any] | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array) and not (pa.types.is_integer(column.type) or "string" in str(column.type)):
        raise pa.ArrowTypeError
    return column.cast(pa.large_string()) if isinstance(column, pa.Array) else pa.array(column, pa.large_string())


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
        if kind in ("parquet", "arrow"):
            first = 1
            for columns in _record_batches(stream, kind):
                yield _arrow_batch(file, first, columns)
                first += len(columns)
            return
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        if kind in ("csv", "tsv", "txt"):
            yield from _delimited(file, bounded_lines(file, text), key_names, headerless, bare_quotes)
        else:
            found = read_objects(file, text, lambda record: any(name_in(file, name) in key_names for name in record))
            rows = ((size, Row(file, place, _cells(file, record), line)) for size, place, record, line in found)
            yield from map(_object_batch, grouped(rows))


def _record_batches(stream: IO[bytes], kind: str) -> Iterator[pa.RecordBatch]:
    if kind == "parquet":
        yield from pq.ParquetFile(stream, pre_buffer=False).iter_batches(_BATCH_ROWS, use_threads=False)
    else:  # as Hugging Face's `save_to_disk` writes it
        yield from filter(len, pa.ipc.open_stream(stream))


def _cells(file: Location, record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(file, MappedFile):
        return {name_in(file, name): value for name, value in record.items()}
    return {column_name(name): value for name, value in record.items()}


def grouped(sized: Iterable[tuple[int, T]]) -> Iterator[list[T]]:
    """Items that come with their number of characters, in lists that stay small in memory."""
    group: list[T] = []
    characters = 0
    for size, item in sized:
        group.append(item)
        characters += size
        if len(group) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def name_in(file: Location, typed: str) -> str:
    """A column that the settings name for a role takes that role's name, and a column of that name makes way."""
    name = column_name(typed)
    for role, stated in file.roles if isinstance(file, MappedFile) else ():
        if name == column_name(stated):
            return role
    return f"{name} (unused)" if isinstance(file, MappedFile) and name in dict(file.roles) else name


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


def _cell_batch(file: Location, typed: list[str], lines: list[tuple[int, list[str]]]) -> Batch:
    header = [name_in(file, name) for name in typed]
    numbers, cells = zip(*lines, strict=True)
    columns = dict(zip(header, zip(*cells, strict=False), strict=False))

    def original() -> pa.Table:
        names = [name.strip() or f"column {at + 1}" for at, name in enumerate(typed)]
        return pa.table({name: [row[at] if at < len(row) else "" for row in cells] for at, name in enumerate(names)})

    def row(at: int) -> Row:
        return Row(file, f"line {numbers[at]}", dict(zip(header, cells[at], strict=False)))

    return Batch(len(lines), columns.get, row, original)


def _delimited(
    file: Location, lines: Iterator[str], key_names: Sequence[str], headerless: Sequence[str], bare_quotes: bool
) -> Iterator[Batch]:
    csv.field_size_limit(MAX_CHARACTERS)
    head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
    if not "".join(head).strip():
        return
    skipped, delimiter, typed = _find_header(file, head, key_names, headerless)
    header = [name_in(file, name) for name in typed]
    body: Iterable[str] = itertools.chain(head[skipped:], lines)
    if bare_quotes and delimiter == "\t":
        body = (_BARE_CELL.sub(_quoted, line) if '"' in line else line for line in body)
    reader = csv.reader(body, delimiter=delimiter, strict=True)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise UserError(f"{file}, line {skipped}: a column name occurs twice")
    width, first = header.index(named[-1]) + 1, typed[0].strip().lower()

    def is_data(line: int, cells: list[str]) -> bool:
        if not any(cell.strip() for cell in cells) or _repeats(typed, cells):
            return False
        if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(f"{file}, line {line}: {len(cells)} cells, but {width} column names")
        return True

    def numbered() -> Iterator[tuple[int, tuple[int, list[str]]]]:
        line = skipped + 1
        try:
            for cells in reader:
                is_ordinary = len(cells) == len(header) and cells[0].strip()[:64].lower() not in ("", first)
                if is_ordinary or is_data(line, cells):
                    yield sum(map(len, cells)), (line, cells)
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            cause = f"{error}. A cell that starts with a quote must end with one, and double those inside"
            raise UserError(f"{file}, line {line}: {cause}") from None

    for group in grouped(numbered()):
        yield _cell_batch(file, typed, group)


def _quoted(cell: re.Match[str]) -> str:
    return cell[0] if re.fullmatch(r'"([^"]|"")*"', cell[0]) else '"' + cell[0].replace('"', '""') + '"'


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined with `cat` have their header again in the middle."""
    return len(cells[0]) < 64 and all(
        a.strip().lower() == b.strip().lower() for a, b in zip(header, cells, strict=False)
    )


def _find_header(
    file: Location, head: list[str], key_names: Sequence[str], headerless: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(head, 1):
        splits = {d: next(csv.reader([line], delimiter=d), []) for d in _DELIMITERS}
        usable = [
            delimiter for delimiter, names in splits.items() if any(name_in(file, name) in key_names for name in names)
        ]
        if usable:
            delimiter = max(usable, key=lambda d: len(splits[d]))
            return number, delimiter, splits[delimiter]
    first = next(line for line in head if line.strip())
    for delimiter in _DELIMITERS if headerless else ():  # a spreadsheet saves it with its own
        cells = [cell.strip() for cell in next(csv.reader([first], delimiter=delimiter)) if cell.strip()]
        if len(cells) == len(headerless) and re.fullmatch(r"\[.*\]", cells[-1]):
            return 0, delimiter, list(headerless)
    raise UserError(f"{file}: found no header line with a column named {' or '.join(key_names[:7])}. {_MAP_THEM}")
