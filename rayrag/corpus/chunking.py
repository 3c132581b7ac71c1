"""Documents to passages."""

import pyarrow as pa
import pyarrow.compute as pc

from rayrag.config.schema import IndexConfig
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.records import PASSAGES, Document, Passage, table_of

# Any white space but single blanks. The text comes trimmed.
_UNTIDY = r"  |[\t-\r\x1c-\x1f\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"


def cut(document: Document, config: IndexConfig) -> list[Passage]:
    """A document of up to `max_words` stays whole and keeps its id. A longer one is cut as DPR's were."""
    words = (prose(document.text) if document.is_wikitext else document.text).split()
    size = config.passage_words
    if len(words) <= max(size, config.max_words):
        return [Passage(document.id, " ".join(words), document.title, document.id)] if words else []
    # A tail of under a quarter of a passage joins the one before it.
    starts = list(range(0, len(words) - size // 4, size))
    return [
        Passage(f"{document.id}#{number}", " ".join(words[start:end]), document.title, document.id)
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True), 1)
    ]


def cut_table(documents: pa.Table, config: IndexConfig) -> tuple[pa.Table, int]:
    """The passages in order of id, and the number of empty documents. What `cut` would not change stays in Arrow."""
    text = documents["text"]
    limit = max(config.passage_words, config.max_words)
    size = pc.binary_length(text).to_numpy()
    changes = (size == 0) | documents["is_wikitext"].to_numpy() | pc.match_substring_regex(text, _UNTIDY).to_numpy()
    long = size > 2 * limit
    changes[long] |= pc.count_substring(text.filter(long), " ").to_numpy() >= limit
    cuts = [
        cut(document, config)
        for document in map(Document, *documents.filter(changes).to_pydict().values(), strict=True)
    ]
    whole = documents.filter(~changes) if changes.any() else documents
    passages = pa.concat_tables(
        [
            pa.table([whole["id"], whole["text"], whole["title"], whole["id"]], schema=PASSAGES),
            table_of([passage for pieces in cuts for passage in pieces], PASSAGES),
        ]
    )
    return passages.sort_by("id"), cuts.count([])
