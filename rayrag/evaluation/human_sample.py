"""The known-human texts that `rayrag calibrate` draws from a source."""

import heapq
from collections.abc import Iterator, Sequence

from rayrag.config.schema import Config
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import find_corpus_files, read_documents
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.records import Document
from rayrag.detection.folder import was_used
from rayrag.hashing import digest
from rayrag.retrieval.index import Index, given_index


def draw_human_texts(sources: Sequence[str], config: Config, used: frozenset[str]) -> tuple[list[str], int]:
    """A seeded sample of distinct texts, and how many were left out as the detector was trained on them."""
    left_out = 0

    def unused() -> Iterator[str]:
        nonlocal left_out
        for document in _documents(sources, config):
            text = prose(document.text) if document.is_wikitext else document.text
            if was_used(text, used, config.index):
                left_out += 1
            elif config.calibration.unit == "passages":
                yield from (passage.text for passage in cut(document, config.index))
            elif text:
                yield text

    drawn = heapq.nsmallest(config.calibration.max_texts, unused(), key=lambda text: digest(config.seed, text))
    return list(dict.fromkeys(drawn)), left_out


def _documents(sources: Sequence[str], config: Config) -> Iterator[Document]:
    if folder := given_index(sources, config.where):
        passages = Index(folder).sample(2 * config.calibration.max_texts, config.seed)
        return (Document(passage.id, passage.title, passage.text) for passage in passages)
    return read_documents(find_corpus_files(sources, config.columns), config.where)
