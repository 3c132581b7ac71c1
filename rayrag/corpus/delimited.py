"""CSV and TSV, as spreadsheets and data sets write them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from rayrag.corpus.files import MAX_CHARACTERS
from rayrag.corpus.rows import MAP_THEM, Batch, Row, grouped, name_in
from rayrag.errors import UserError
from rayrag.storage.location import Location

_HEADER_SEARCH_LINES = 30
_DELIMITERS = "\t,;|"
_BARE_CELL = re.compile(r'(?<![^\t])"[^\t\r\n]*')


def read_delimited(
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
    raise UserError(f"{file}: found no header line with a column named {' or '.join(key_names[:7])}. {MAP_THEM}")
