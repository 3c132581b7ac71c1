"""Documents to passages."""

from rayrag.config.schema import IndexConfig
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.records import Document, Passage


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
