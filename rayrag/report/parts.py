"""What a report is made of, whatever its subject and its file format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd


@dataclass(frozen=True)
class Text:
    lines: Sequence[str]
    role: str = "plain"
    """Or `lead`, or `notice`."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: list[list[str]]
    """The header first. A cell's second line is a remark on its first."""
    values: pd.DataFrame | None = None
    """The numbers behind the rows, unrounded."""
    note: str = ""
    names: int = 1
    """The columns before the first of numbers."""


class Panel(NamedTuple):
    title: str
    draw: Callable[[Any], object]
    """On matplotlib's Axes. What it labels goes into the picture's legend."""


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    panels: Sequence[Panel]
    values: pd.DataFrame
    note: str = ""
    columns: int = 3


@dataclass(frozen=True)
class Follower:
    """What page/follow.js shows."""

    data: dict[str, Any]
    note: str


Part = Text | Table | Picture | Follower


class Section(NamedTuple):
    title: str
    parts: list[Part]


@dataclass(frozen=True)
class Report:
    title: str
    sections: list[Section] = field(default_factory=list)

    def add(self, title: str, parts: Iterable[Part]) -> None:
        """What has nothing to show is left out."""
        shown = [p for p in parts if not (isinstance(p, Picture) and not p.panels)]
        if shown := [p for p in shown if not (isinstance(p, Table) and len(p.rows) < 2)]:
            self.sections.append(Section(title, shown))
