"""Human texts with their human paraphrases: MRPC, QQP, MultiPIT, XSum, or any corpus."""

from collections.abc import Iterator
from typing import NamedTuple

from rayrag.corpus.documents import read_documents
from rayrag.corpus.files import TABLE_FORMATS, find_files, format_of
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.rows import Row
from rayrag.corpus.sentences import sentence_windows
from rayrag.corpus.tables import read_batches

# The columns of the document and of its paraphrase.
_SUMMARIES = ("document", "summary")
_LAYOUTS = (("#1_string", "#2_string"), ("sentence1", "sentence2"), ("question1", "question2"), _SUMMARIES)
_LABEL = ("quality", "is_duplicate", "label")
_IS_PARAPHRASE = {"1": True, "true": True, "0": False, "false": False, "": False, "-1": False}


class Pair(NamedTuple):
    document: str
    paraphrase: str
    is_summary: bool


def read_pairs(source: str) -> Iterator[Pair]:
    """The true paraphrases. A document that comes alone has its first sentence as its summary, as XSum's do."""
    for file in find_files([source], (*TABLE_FORMATS, "txt", "xml")):
        if format_of(file) == "xml":
            yield from (_led(prose(article.text)) for article in read_documents([file]))
            continue
        for batch in read_batches(file, [*(first for first, _ in _LAYOUTS), "text"], bare_quotes=True):
            yield from filter(None, map(_pair, map(batch.row, range(batch.size))))


def _pair(row: Row) -> Pair | None:
    layout = next((layout for layout in _LAYOUTS if row.cells.keys() >= set(layout)), None)
    if layout is None:
        if "text" in row.cells:
            return _led(row.text(["text"]))
        wanted = "; ".join(" and ".join(layout) for layout in _LAYOUTS)
        raise row.error(f"found {', '.join(row.cells)}, and a pair needs one of: {wanted}; text")
    if layout != _SUMMARIES and any(name in row.cells for name in _LABEL):
        label = row.text(_LABEL).lower().removesuffix(".0")
        if label not in _IS_PARAPHRASE:
            raise row.error(f"the label {label!r:.40} is neither 1 (a paraphrase) nor 0")
        if not _IS_PARAPHRASE[label]:
            return None
    return Pair(row.text(layout[:1]), row.text(layout[1:]), layout == _SUMMARIES)


def _led(text: str) -> Pair:
    lead, *rest = sentence_windows(text, 1)
    return Pair(" ".join(rest), lead, is_summary=True)
