"""The one reader of tables: delimited text, JSON, JSON Lines and Parquet."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import IO, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rayrag.corpus.files import format_of, open_bytes
from rayrag.errors import UserError
from rayrag.storage.location import Location

MAX_CELL_CHARACTERS = 1 << 26
_HEADER_SEARCH_LINES = 30
_DELIMITERS = "\t,;|"
_BARE_CELL = re.compile(r'(?<![^\t])"[^\t\r\n]*')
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
        # JSON can hold half of a surrogate pair, as of a cut emoji, which UTF-8 cannot.
        return "" if value is None else str(value).strip().encode(errors="replace").decode()

    def require(self, names: Sequence[str]) -> None:
        if not any(name in self.cells for name in names):
            raise self.error(f"no {' or '.join(names)} among {', '.join(self.cells)}")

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
    kind = format_of(file)
    with open_bytes(file) as stream:
        if kind == "parquet":
            first = 1
            for columns in pq.ParquetFile(stream, pre_buffer=False).iter_batches(_BATCH_ROWS, use_threads=False):
                yield _arrow_batch(file, first, columns)
                first += len(columns)
            return
        lines = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        if kind in ("csv", "tsv", "txt"):
            yield from _delimited(file, lines, key_names, headerless, bare_quotes)
        else:
            yield from map(_object_batch, grouped(_json(file, lines)))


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


def _arrow_batch(file: Location, first: int, given: pa.RecordBatch) -> Batch:
    columns = given.rename_columns(list(map(column_name, given.schema.names)))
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
    header = list(map(column_name, typed))
    numbers, cells = zip(*lines, strict=True)
    columns = dict(zip(header, zip(*cells, strict=False), strict=False))

    def original() -> pa.Table:
        names = [name.strip() or f"column {at + 1}" for at, name in enumerate(typed)]
        return pa.table({name: [row[at] if at < len(row) else "" for row in cells] for at, name in enumerate(names)})

    def row(at: int) -> Row:
        return Row(file, f"line {numbers[at]}", dict(zip(header, cells[at], strict=False)))

    return Batch(len(lines), columns.get, row, original)


def _object(file: Location, place: str, record: Any, original: Callable[[], Any]) -> Row:
    if not isinstance(record, dict):
        raise UserError(f"{file}, {place}: expected an object with named fields")
    return Row(file, place, {column_name(name): value for name, value in record.items()}, original)


def _json(file: Location, lines: IO[str]) -> Iterator[tuple[int, Row]]:
    # Numbers stay as typed: an id or an answer such as 1.10 is text.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

    def decode(number: int, text: str) -> Any:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            raise UserError(f"{file}, line {number + error.lineno - 1}: invalid JSON ({error.msg})") from None

    is_whole_file = format_of(file) == "json"
    filled = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in filled:
        is_spread_out = line.lstrip().startswith("{") and not line.endswith("}") and is_whole_file
        if line.lstrip().startswith("[") or is_spread_out:
            whole = f"{line}\n{lines.read()}"
            items = decode(number, whole)
            originals = cache(partial(json.loads, f"[{whole}]" if is_spread_out else whole))
            for at, item in enumerate([items] if is_spread_out else items):
                yield 0, _object(file, f"item {at + 1}", item, partial(_nth, originals, at))
        else:
            yield len(line), _object(file, f"line {number}", decode(number, line), line.strip)


def _nth(items: Callable[[], list[Any]], at: int) -> str:
    return json.dumps(items()[at], ensure_ascii=False)


def _delimited(
    file: Location, lines: IO[str], key_names: Sequence[str], headerless: Sequence[str], bare_quotes: bool
) -> Iterator[Batch]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
    if not "".join(head).strip():
        return
    skipped, delimiter, typed = _find_header(file, head, key_names, headerless)
    header = list(map(column_name, typed))
    body: Iterable[str] = itertools.chain(head[skipped:], lines)
    if bare_quotes and delimiter == "\t":
        body = (_BARE_CELL.sub(_quoted, line) if '"' in line else line for line in body)
    reader = csv.reader(body, delimiter=delimiter, strict=True)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise UserError(f"{file}, line {skipped}: a column name occurs twice")
    width = header.index(named[-1]) + 1

    def is_data(line: int, cells: list[str]) -> bool:
        if not any(cell.strip() for cell in cells) or _repeats(header, cells):
            return False
        if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(f"{file}, line {line}: {len(cells)} cells, but {width} column names")
        return True

    def numbered() -> Iterator[tuple[int, tuple[int, list[str]]]]:
        line = skipped + 1
        try:
            for cells in reader:
                is_ordinary = len(cells) == len(header) and cells[0].strip()[:64].lower() not in ("", header[0])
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
    return len(cells[0]) < 64 and all(a == b.strip().lower() for a, b in zip(header, cells, strict=False))


def _find_header(
    file: Location, head: list[str], key_names: Sequence[str], headerless: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(head, 1):
        splits = {d: next(csv.reader([line], delimiter=d), []) for d in _DELIMITERS}
        usable = [delimiter for delimiter, names in splits.items() if set(map(column_name, names)) & set(key_names)]
        if usable:
            delimiter = max(usable, key=lambda d: len(splits[d]))
            return number, delimiter, splits[delimiter]
    if headerless and re.search(r'\t"?\[.*\]"?\s*$', next(line for line in head if line.strip())):
        return 0, "\t", list(headerless)
    raise UserError(f"{file}: found no header line with a column named {' or '.join(key_names)}")
