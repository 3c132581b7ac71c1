"""A corpus in any layout, as a stream of documents."""

import io
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rayrag.config.schema import Columns
from rayrag.corpus.files import MAX_CHARACTERS, TABLE_FORMATS, TEXT_FORMATS, TextFile, find_files, format_of, open_bytes
from rayrag.corpus.mediawiki import read_articles
from rayrag.corpus.records import DOCUMENTS, Document, table_of
from rayrag.corpus.rows import Batch, grouped
from rayrag.corpus.selection import Selection
from rayrag.corpus.tables import read_batches
from rayrag.errors import UserError
from rayrag.storage.arrays import Array
from rayrag.storage.location import Location

CORPUS_FORMATS = (*TABLE_FORMATS, "xml", *TEXT_FORMATS)

_ID = ("id", "_id", "docid", "doc_id", "document_id", "passage_id", "pid")
_TEXT = ("text", "contents", "content", "passage", "body")


def find_corpus_files(sources: Sequence[str], columns: Columns) -> list[Location]:
    return find_files(sources, CORPUS_FORMATS, columns.of_documents)


def read_documents(files: Sequence[Location], where: str | None = None) -> Iterator[Document]:
    for table in read_document_tables(files, where):
        yield from map(Document, *table.to_pydict().values(), strict=True)


class Part(NamedTuple):
    """Consecutive documents."""

    documents: pa.Table
    """With the schema DOCUMENTS."""
    file: Location | None = None
    batch: Batch | None = None
    """Their rows, if the file has columns."""
    chosen: Array | None = None
    """By `where`, if there is one."""
    first: int = 1
    """The first one's position in the corpus."""


def read_document_tables(files: Sequence[Location], where: str | None = None) -> Iterator[pa.Table]:
    for part in read_parts(files, where):
        yield part.documents if part.chosen is None else part.documents.filter(part.chosen)


def read_parts(files: Sequence[Location], where: str | None = None, as_given: bool = False) -> Iterator[Part]:
    """A document without an id gets its position in the corpus, from 1.

    `as_given` is for a scan, in which every row counts: one may lack its text or its id, and a text is its whole cell.
    """
    position = 1
    for part in _parts(files, Selection(where) if where else None, as_given):
        table = part.documents
        positions = pa.array(np.arange(position, position + len(table))).cast(pa.large_string())
        ids = pc.if_else(pc.equal(table["id"], ""), positions, table["id"])
        yield part._replace(documents=table.set_column(0, "id", ids), first=position)
        position += len(table)


def _parts(files: Sequence[Location], selection: Selection | None, as_given: bool) -> Iterator[Part]:
    for has_columns, some in itertools.groupby(files, lambda file: format_of(file) in TABLE_FORMATS):
        if has_columns:
            for file in some:
                for batch in read_batches(file, _TEXT):
                    yield Part(
                        _as_given(batch) if as_given else _documents(batch),
                        file,
                        batch,
                        selection.chosen(batch) if selection else None,
                    )
        elif selection:
            raise UserError(f"where= needs columns, and {next(some)} has none")
        else:
            for documents in grouped((len(document.text), document) for file in some for document in _whole(file)):
                yield Part(table_of(documents, DOCUMENTS))


def _whole(file: Location) -> Iterator[Document]:
    if not isinstance(file, TextFile):
        yield from read_articles(file)
        return
    with open_bytes(file) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="").read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{file} is one document, and over the limit of {MAX_CHARACTERS:,} characters")
    yield Document(file.id, "", text.strip())


def _as_given(batch: Batch) -> pa.Table:
    if all(batch.column(name) is None for name in _TEXT):
        batch.row(0).require(_TEXT)
    text = batch.text(_TEXT, trim=False).fill_null("")
    # Only a quoted first line is sure to be a title.
    if batch.column("contents") is not None and batch.column("text") is None:
        text = pc.replace_substring_regex(text, r'^"[^\n]{1,200}"\n', "")
    columns = [batch.text(_ID).fill_null(""), batch.text(["title"]).fill_null(""), text]
    return pa.table([*columns, pa.repeat(False, batch.size)], schema=DOCUMENTS)


def _documents(batch: Batch) -> pa.Table:
    identifier, title, text = (batch.text(names).fill_null("") for names in (_ID, ["title"], _TEXT))
    has_ids = any(batch.column(name) is not None for name in _ID)
    suspect = pc.or_(pc.equal(text, ""), pc.and_(pc.equal(identifier, ""), has_ids))
    for row in map(batch.row, pc.indices_nonzero(suspect).to_pylist()):
        row.require(_TEXT)
        if row.text(_TEXT) and any(name in row.cells for name in _ID):
            raise row.error("the id is empty")
    if batch.column("contents") is not None:
        joined = pc.and_(pc.equal(title, ""), batch.text(["text"]).is_null())
        parts = list(map(title_and_text, text.filter(joined).to_pylist()))
        title, text = (
            pc.replace_with_mask(column, joined, pa.array([part[at] for part in parts], pa.large_string()))
            for at, column in enumerate((title, text))
        )
    return pa.table([identifier, title, text, pa.repeat(False, batch.size)], schema=DOCUMENTS)


def title_and_text(contents: str) -> tuple[str, str]:
    """pyserini and FlashRAG put the title, often quoted, on the first line of `contents`."""
    first, has_lines, rest = contents.partition("\n")
    first, words = first.strip(), len(first.split())
    is_sentence = words > 4 and first.endswith((".", "!", "?", ":")) and not first.startswith('"')
    return (first.strip('"'), rest.strip()) if has_lines and words <= 25 and not is_sentence else ("", contents)
