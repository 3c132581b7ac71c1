"""A corpus in any layout, as a stream of documents."""

from collections.abc import Iterator, Sequence

from rayrag.corpus.files import TABLE_FORMATS, format_of
from rayrag.corpus.mediawiki import read_articles
from rayrag.corpus.records import Document
from rayrag.corpus.rows import read_rows
from rayrag.storage.location import Location

CORPUS_FORMATS = (*TABLE_FORMATS, "xml")

_ID = ("id", "_id", "docid", "doc_id", "document_id", "passage_id", "pid")
_TEXT = ("text", "contents", "content", "passage", "body")


def read_documents(files: Sequence[Location]) -> Iterator[Document]:
    """A document without an id gets its position in the corpus, from 1."""
    position = 0
    for file in files:
        for document in read_articles(file) if format_of(file) == "xml" else _read_table(file):
            position += 1
            yield document if document.id else document._replace(id=str(position))


def _read_table(file: Location) -> Iterator[Document]:
    for row in read_rows(file, _TEXT):
        row.require(_TEXT)
        identifier, title, text = row.text(_ID), row.text(["title"]), row.text(_TEXT)
        if not identifier and text and any(name in row.cells for name in _ID):
            raise row.error("the id is empty")
        if not title and "text" not in row.cells and "contents" in row.cells and "\n" in text:
            # pyserini and FlashRAG put the title, often quoted, on the first line of `contents`.
            first, _, rest = text.partition("\n")
            if len(first.split()) <= 25:
                title, text = first.strip().strip('"'), rest
        yield Document(identifier, title, text)
