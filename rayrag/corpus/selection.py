"""`where=`: conditions on a source's columns, such as `date<2022 and lang=en`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayrag.corpus.rows import Batch, column_name
from rayrag.errors import UserError
from rayrag.storage.arrays import Array

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(
    rf"""\s*([^<>=!]+?)\s*({"|".join(_OPERATORS)})\s*("[^"]*"|'[^']*'|[^<>=]+?)\s*(?: and |$)""", re.I
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DATE = re.compile(r"\d{4}(-\d\d){1,2}([ T].*)?")
_YEAR = re.compile(r"\d{4}")
_TIME_COLUMN = re.compile(r"date|time|created|updated|modified|published|_at$")


@dataclass(frozen=True)
class _Condition:
    column: str
    sign: str
    value: str

    def holds(self, cell: str) -> bool | None:
        """None if the two cannot be put in order. A date is compared as far as the value spells it out."""
        compare, value = _OPERATORS[self.sign], self.value
        is_order = self.sign[0] in "<>"
        if _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(value):
            # A year against a timestamp, a date like 20211231 or a spreadsheet's count of days.
            is_ambiguous = (
                _TIME_COLUMN.search(self.column) and re.fullmatch(r"(19|20)\d\d", value) and float(cell) > 9999
            )
            return None if is_ambiguous else compare(float(cell), float(value))
        if _DATE.fullmatch(cell) and (_DATE.fullmatch(value) or _YEAR.fullmatch(value)):
            return compare(cell.replace("T", " ")[: len(value)], value.replace("T", " "))
        return None if is_order else compare(cell.lower(), value.lower())


class Selection:
    def __init__(self, where: str) -> None:
        found = list(_CONDITION.finditer(where))
        if not found or "".join(match[0] for match in found) != where:
            raise UserError(f"where={where}: write conditions such as 'date<2022' or 'year<=2021 and lang=en'")
        self._conditions = [_Condition(column_name(match[1]), match[2], match[3].strip("\"'")) for match in found]
        self._seen: set[str] = set()

    def chosen(self, batch: Batch) -> Array:
        """A row whose cell is empty meets no condition."""
        chosen = np.ones(batch.size, bool)
        for condition in self._conditions:
            cells = cells_of(batch, condition.column)
            if cells is None and condition.column not in self._seen:
                known = ", ".join(batch.row(0).cells)
                raise batch.row(0).error(f"where= names the column {condition.column}, which is not among {known}")
            self._seen.add(condition.column)
            cells = cells or [""] * batch.size
            verdicts = {cell: bool(cell) and condition.holds(cell) for cell in set(cells)}
            if None in verdicts.values():
                at = next(at for at, cell in enumerate(cells) if verdicts[cell] is None)
                raise batch.row(at).error(
                    f"where= cannot compare {cells[at]!r:.40} with {condition.value}. "
                    "Both must be numbers of one kind, or dates written like 2021-12-31"
                )
            chosen &= np.array([verdicts[cell] for cell in cells], bool)
        return chosen


def cells_of(batch: Batch, column: str) -> list[str] | None:
    """`metadata.date` reaches into a nested object."""
    outer, _, inner = column.partition(".")
    if batch.column(column) is not None:
        return list(batch.text([column]).fill_null("").to_pylist())
    if not inner or batch.column(outer) is None:
        return None
    objects = (batch.row(at).cells.get(outer) for at in range(batch.size))
    values = ({column_name(k): v for k, v in o.items()}.get(inner) if isinstance(o, dict) else None for o in objects)
    return ["" if value is None else str(value).strip() for value in values]
