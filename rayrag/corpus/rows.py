"""Rows of a table in any format, singly and in batches."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rayrag.corpus.files import MappedFile
from rayrag.corpus.records import whole_characters
from rayrag.errors import UserError
from rayrag.storage.location import Location

MAP_THEM = "Settings such as columns.text=NAME and columns.question=NAME name your own"
BATCH_ROWS = 2048
_BATCH_CHARACTERS = 1 << 24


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
            raise self.error(f"no {' or '.join(names)} among {', '.join(self.cells):.300}. {MAP_THEM}")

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
        except pa.ArrowException, UnicodeEncodeError:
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


def grouped[T](
    sized: Iterable[tuple[int, T]], most_items: int = BATCH_ROWS, full_characters: int = _BATCH_CHARACTERS
) -> Iterator[list[T]]:
    """Items that come with their number of characters, in lists that stay small in memory."""
    group: list[T] = []
    characters = 0
    for size, item in sized:
        group.append(item)
        characters += size
        if len(group) == most_items or characters > full_characters:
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


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
