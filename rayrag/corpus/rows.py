"""The one reader of tables: delimited text, JSON, JSON Lines and Parquet."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import pyarrow.parquet as pq

from rayrag.corpus.files import format_of, open_bytes
from rayrag.errors import UserError
from rayrag.storage.location import Location

MAX_CELL_CHARACTERS = 1 << 26
_HEADER_SEARCH_LINES = 30
_DELIMITERS = "\t,;|"


@dataclass(frozen=True, slots=True)
class Row:
    file: Location
    place: str
    cells: dict[str, Any]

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


def read_rows(file: Location, key_names: Sequence[str], headerless: Sequence[str] = ()) -> Iterator[Row]:
    """Rows with their column names in snake case.

    The header of a delimited file is the first line that has one of `key_names`. `headerless` names the
    columns of DPR's question files, which have no header and end each line with a list.
    """
    kind = format_of(file)
    with open_bytes(file) as stream:
        if kind == "parquet":
            batches = pq.ParquetFile(stream).iter_batches(batch_size=4096)
            yield from _objects(file, "row", enumerate((r for b in batches for r in b.to_pylist()), 1))
            return
        lines = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        if kind in ("csv", "tsv"):
            yield from _delimited(file, lines, key_names, headerless)
        else:
            yield from _json(file, lines)


@lru_cache(maxsize=1024)
def _column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _objects(file: Location, unit: str, numbered: Iterable[tuple[int, Any]]) -> Iterator[Row]:
    for number, record in numbered:
        if not isinstance(record, dict):
            raise UserError(f"{file}, {unit} {number}: expected an object with named fields")
        yield Row(file, f"{unit} {number}", {_column_name(name): value for name, value in record.items()})


def _json(file: Location, lines: IO[str]) -> Iterator[Row]:
    # Numbers stay as typed: an id or an answer such as 1.10 is text.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

    def decode(number: int, text: str) -> Any:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError as error:
            raise UserError(f"{file}, line {number + error.lineno - 1}: invalid JSON ({error.msg})") from None

    filled = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in filled:
        if line.lstrip().startswith("["):
            yield from _objects(file, "item", enumerate(decode(number, f"{line}\n{lines.read()}"), 1))
        else:
            yield from _objects(file, "line", [(number, decode(number, line))])


def _delimited(file: Location, lines: IO[str], key_names: Sequence[str], headerless: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
    if not "".join(head).strip():
        return
    skipped, delimiter, header = _find_header(file, head, key_names, headerless)
    reader = csv.reader(itertools.chain(head[skipped:], lines), delimiter=delimiter, strict=True)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise UserError(f"{file}, line {skipped}: a column name occurs twice")
    width = header.index(named[-1]) + 1
    line = skipped + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and not _repeats(header, cells):
                if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
                    raise UserError(f"{file}, line {line}: {len(cells)} cells, but {width} column names")
                yield Row(file, f"line {line}", dict(zip(header, cells, strict=False)))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = f"{error}. A cell that starts with a quote must end with one, and double those inside"
        raise UserError(f"{file}, line {line}: {cause}") from None


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined with `cat` have their header again in the middle."""
    return len(cells[0]) < 64 and all(a == b.strip().lower() for a, b in zip(header, cells, strict=False))


def _find_header(
    file: Location, head: list[str], key_names: Sequence[str], headerless: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(head, 1):
        splits = {d: [_column_name(c) for c in next(csv.reader([line], delimiter=d), [])] for d in _DELIMITERS}
        usable = [delimiter for delimiter, names in splits.items() if set(names) & set(key_names)]
        if usable:
            delimiter = max(usable, key=lambda d: len(splits[d]))
            return number, delimiter, splits[delimiter]
    if headerless and re.search(r'\t"?\[.*\]"?\s*$', next(line for line in head if line.strip())):
        return 0, "\t", list(headerless)
    raise UserError(f"{file}: found no header line with a column named {' or '.join(key_names)}")
