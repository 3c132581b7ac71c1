"""A corpus as the scan reads it: plain text, with each row's position and the hash of its text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rayrag.corpus.documents import Part, read_parts
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.selection import cells_of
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

    def column(self, name: str) -> list[str] | None:
        """`file` and `folder` are there for every corpus that has no columns of those names."""
        if self.part.batch and (cells := cells_of(self.part.batch, name)) is not None:
            return [cells[at] for at in self.chosen]
        if name not in ("file", "folder"):
            return None
        paths = [str(self.part.file)] * len(self.chosen) if self.part.batch else self.ids()
        return paths if name == "file" else [path.rpartition("/")[0] for path in paths]


def read_corpus(files: Sequence[Location], where: str | None) -> Iterator[Rows]:
    for part in read_parts(files, where):
        chosen = np.arange(len(part.documents)) if part.chosen is None else part.chosen.nonzero()[0]
        if len(chosen):
            yield Rows(part, chosen)
