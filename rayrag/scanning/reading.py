"""A corpus as the scan reads it: plain text, with each row's position and the hash of its text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rayrag.corpus.documents import Part, read_parts
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.selection import cells_of
from rayrag.detection.policy import ABSTAIN
from rayrag.detection.sifting import SCORE_KEY, VERDICT_KEY, stated_decision
from rayrag.filtering.local import content_key
from rayrag.storage.arrays import Array
from rayrag.storage.location import Location


class Rows(NamedTuple):
    """Those rows of a part that `where=` chose."""

    part: Part
    chosen: Array

    @property
    def positions(self) -> Array:
        return np.asarray(self.part.first + self.chosen)

    def ids(self) -> list[str]:
        return list(self.part.documents["id"].take(self.chosen).to_pylist())

    def texts(self) -> list[str]:
        documents = self.part.documents.take(self.chosen)
        texts, is_wikitext = (documents[name].to_pylist() for name in ("text", "is_wikitext"))
        return [prose(text) if is_markup else text for text, is_markup in zip(texts, is_wikitext, strict=True)]

    def keys(self) -> list[bytes]:
        return list(map(content_key, self.texts()))

    def partition(self) -> dict[str, str]:
        """The columns that folders such as `lang=en` stand for."""
        return dict(re.findall(r"/(\w+)=([^/]*)(?=/)", str(self.part.file or "")))

    def provenance(self) -> list[str | None]:
        """A verdict that a row states without a score is known, and is not an earlier scan's."""
        batch = self.part.batch
        if not batch or all(batch.column(name) is None for name in (VERDICT_KEY, "verdict", "metadata")):
            return [None] * len(self.chosen)
        rows = (batch.row(at).cells for at in self.chosen)
        stated = (None if cells.get(SCORE_KEY) else stated_decision(cells) for cells in rows)
        return [decision.verdict if decision and decision.verdict != ABSTAIN else None for decision in stated]

    def column(self, name: str) -> list[str] | None:
        """`file` and `folder` are there for every corpus that has no columns of those names."""
        if self.part.batch and (cells := cells_of(self.part.batch, name)) is not None:
            return [cells[at] for at in self.chosen]
        if name in self.partition():
            return [self.partition()[name]] * len(self.chosen)
        if name not in ("file", "folder"):
            return None
        paths = [str(self.part.file)] * len(self.chosen) if self.part.batch else self.ids()
        return paths if name == "file" else [path.rpartition("/")[0] for path in paths]


def read_corpus(files: Sequence[Location], where: str | None) -> Iterator[Rows]:
    for part in read_parts(files, where, as_given=True):
        chosen = np.arange(len(part.documents)) if part.chosen is None else part.chosen.nonzero()[0]
        if len(chosen):
            yield Rows(part, chosen)
