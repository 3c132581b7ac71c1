"""The things that a corpus and a question set hold."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

DOCUMENTS = pa.schema([*((name, pa.large_string()) for name in ("id", "title", "text")), ("is_wikitext", pa.bool_())])
PASSAGES = pa.schema([pa.field(name, pa.large_string(), False) for name in ("id", "text", "title", "document_id")])
QUESTION = ["dataset", "question_id"]
"""The columns that name a question in a run's tables."""


class Document(NamedTuple):
    id: str
    title: str
    text: str
    is_wikitext: bool = False


class Passage(NamedTuple):
    id: str
    text: str
    title: str = ""
    document_id: str = ""
    is_llm: bool = False

    @property
    def contents(self) -> str:
        """What retrievers and rerankers see. Detectors and generators see `text` alone."""
        return f"{self.title}\n{self.text}" if self.title else self.text

    @property
    def source(self) -> str:
        """The document that held-out splits go by. Passages that come ready cut share only a title."""
        return self.title or self.document_id


class Question(NamedTuple):
    id: str
    text: str
    answers: tuple[str, ...] = ()
    dataset: str = ""


def table_of(records: Sequence[Document] | Sequence[Passage], schema: pa.Schema) -> pa.Table:
    return pa.table([[getattr(record, name) for record in records] for name in schema.names], schema=schema)


def passages_of(table: pa.Table) -> list[Passage]:
    """A field without a column is left empty."""
    columns = [
        table[name].to_numpy().tolist()
        if name in table.column_names
        else [False if name == "is_llm" else ""] * len(table)
        for name in Passage._fields
    ]
    return list(map(Passage, *columns, strict=True))


def contents_of(passages: pa.Table, separator: str) -> pa.ChunkedArray:
    """The title, if there is one, and the text."""
    joined = pc.binary_join_element_wise(passages["title"], passages["text"], pa.scalar(separator, pa.large_string()))
    return pc.if_else(pc.equal(passages["title"], ""), passages["text"], joined)


def whole_characters(text: str) -> str:
    """JSON can hold half of a surrogate pair, as of a cut emoji, which neither UTF-8 nor a tokenizer takes."""
    return text.encode(errors="replace").decode()
