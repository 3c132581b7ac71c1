"""What the detector benchmarks train and test on. No Llama model writes any training text."""

import random
from pathlib import Path

import pandas as pd

from benchmarks.corpora import public_data
from rayrag.config.schema import Columns
from rayrag.corpus.documents import read_documents
from rayrag.corpus.labelled import Labelled, read_labelled
from rayrag.hashing import random_stream
from rayrag.storage.location import Location

LAST_DPR_ID = 9738
_PARAGRAPH_IDS = range(9739, 15475)


def corpus() -> Path:
    return public_data() / "wiki-qa/passages.tsv.xz"


def paragraphs(count: int) -> list[str]:
    """Whole human paragraphs, of articles that none of the DPR-style passages is from."""
    documents = list(read_documents([Location.of(corpus())]))

    def article(title: str) -> str:
        return title.replace("_", " ").lower()

    seen = {article(document.title) for document in documents if int(document.id) <= LAST_DPR_ID}
    texts = [d.text for d in documents if int(d.id) in _PARAGRAPH_IDS and article(d.title) not in seen]
    random.Random(0).shuffle(texts)
    return texts[:count]


def _read(pattern: str, is_llama: bool) -> list[Labelled]:
    """Llama's texts are those for a third of the questions or sources, and the others' for the rest."""
    files = [str(file) for file in sorted(public_data().glob(pattern)) if ("llama" in file.name.lower()) == is_llama]
    texts = read_labelled(files, Columns())
    texts = [t for t in texts if (random_stream(t.document or t.question).random() < 1 / 3) == is_llama]
    random.Random(0).shuffle(texts)
    return texts


def write_strong_training_text(file: Path) -> Path:
    """250 passages that strong LLMs wrote from memory, and 400 of their rewrites with the human sources."""
    direct, rewrites = _read("conflictqa/*", False)[:250], _read("imbd/squad_[rp]*", False)
    chosen = [*direct, *[t for t in rewrites if t.is_llm][:400], *(t for t in rewrites if not t.is_llm)]
    rows = pd.DataFrame([(t.text, int(t.is_llm), t.document) for t in chosen], columns=["text", "label", "document"])
    rows.drop_duplicates().to_parquet(file)
    return file


def matched(human: list[str], llm: list[str]) -> tuple[list[str], list[str]]:
    """Pair by pair, cut to one length and without their first and last words, so that form tells next to nothing."""
    pairs = [(a.split()[1:-1], b.split()[1:-1]) for a, b in zip(human, llm, strict=False)]
    cuts = [[" ".join(words[: min(100, *map(len, pair))]) for words in pair] for pair in pairs]
    return [cut[0] for cut in cuts], [cut[1] for cut in cuts]


def unseen_direct() -> tuple[list[str], list[str]]:
    written = [t.text for t in _read("conflictqa/*", True) if len(t.text.split()) >= 40][:150]
    return matched([text for text in paragraphs(400) if len(text.split()) >= 40], written)


def unseen_rewrites() -> tuple[list[str], list[str]]:
    """Llama 3's rewrites, against their own sources."""
    texts = _read("imbd/squad_rewrite*", True)
    sources, rewrites = {t.document: t.text for t in texts if not t.is_llm}, [t for t in texts if t.is_llm]
    return matched([sources[t.document] for t in rewrites], [t.text for t in rewrites])
