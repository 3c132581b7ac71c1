"""A corpus in any layout, as a stream of documents."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rayrag.corpus.files import TABLE_FORMATS, format_of
from rayrag.corpus.mediawiki import read_articles
from rayrag.corpus.records import DOCUMENTS, Document, table_of
from rayrag.corpus.rows import Batch, grouped, read_batches
from rayrag.storage.location import Location

CORPUS_FORMATS = (*TABLE_FORMATS, "xml")

_ID = ("id", "_id", "docid", "doc_id", "document_id", "passage_id", "pid")
_TEXT = ("text", "contents", "content", "passage", "body")


def read_documents(files: Sequence[Location]) -> Iterator[Document]:
    for table in read_document_tables(files):
        yield from map(Document, *table.to_pydict().values())


def read_document_tables(files: Sequence[Location]) -> Iterator[pa.Table]:
    """Tables with the schema DOCUMENTS. A document without an id gets its position in the corpus, from 1."""
    position = 1
    for file in files:
        for table in _articles(file) if format_of(file) == "xml" else map(_documents, read_batches(file, _TEXT)):
            positions = pa.array(np.arange(position, position + len(table))).cast(pa.large_string())
            position += len(table)
            yield table.set_column(0, "id", pc.if_else(pc.equal(table["id"], ""), positions, table["id"]))


def _articles(file: Location) -> Iterator[pa.Table]:
    for articles in grouped((len(article.text), article) for article in read_articles(file)):
        yield table_of(articles, DOCUMENTS)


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
    return (first.strip().strip('"'), rest.strip()) if has_lines and len(first.split()) <= 25 else ("", contents)
