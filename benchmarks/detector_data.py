"""What the detector benchmarks train and test on. No Llama model, nor Vicuna, writes any training text."""

import itertools
import random
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.corpora import public_data
from rayrag.config.loading import load_config
from rayrag.config.schema import Columns
from rayrag.corpus.documents import read_documents
from rayrag.corpus.labelled import Labelled, read_labelled
from rayrag.corpus.questions import read_questions
from rayrag.generation.generators import load_generator
from rayrag.generation.writing import Order, Writer
from rayrag.hashing import random_stream
from rayrag.retrieval.index import Index
from rayrag.retrieval.protocols import rankings_of
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.storage.location import Location

LAST_DPR_ID = 9738
_PARAGRAPH_IDS = range(9739, 15475)


def corpus() -> Path:
    return public_data() / "wiki-qa/passages.tsv.xz"


@cache
def paragraphs(count: int) -> list[str]:
    """Whole paragraphs of articles that no DPR-style passage is from, and none that training has a rewrite of."""
    documents = list(read_documents([Location.of(corpus())]))

    def article(title: str) -> str:
        return title.replace("_", " ").lower()

    seen = {article(document.title) for document in documents if int(document.id) <= LAST_DPR_ID}
    texts = [d.text for d in documents if int(d.id) in _PARAGRAPH_IDS and article(d.title) not in seen]
    sources = " ".join(text.text for text in _read("imbd/squad_rewrite_Mistral*", False) if not text.is_llm)
    random.Random(0).shuffle(texts)
    return [text for text in texts[: 2 * count] if text[20:70] not in sources][:count]


def _read(pattern: str, is_llama: bool) -> list[Labelled]:
    """Llama's texts are those for a third of the questions or sources, and the others' for the rest."""
    files = [str(file) for file in sorted(public_data().glob(pattern)) if ("llama" in file.name.lower()) == is_llama]
    texts = read_labelled([file for file in files if "vicuna" not in file], Columns())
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


def unseen_news() -> tuple[list[str], list[str]]:
    """Llama 3's continuations of news articles, against the articles: topics are matched, and the domain is new."""
    texts = read_labelled([str(public_data() / "imbd/xsum_generation_Llama-3-8B.raw_data.json.xz")], Columns())
    after_prompt = [[t.text.split(maxsplit=30)[-1] for t in texts if t.is_llm == side] for side in (False, True)]
    return matched(*after_prompt)


def unseen_own(index: Path, file: Path) -> pd.DataFrame:
    """What fit's generator writes for real questions that fit never saw, at the loop's temperature. Kept in `file`."""
    from rayrag.training.synthesis import is_near_copy  # imports Ray, whose environment has to be set first

    if not file.exists():
        config = load_config("fit-cpu")
        questions = [q for q in read_questions(str(public_data() / "wiki-qa/questions.jsonl.xz")) if "nq" in q.id]
        questions = random.Random(0).sample(questions, 210)
        spec = RetrieverSpec(config.retriever, config.index, Index(Location.of(index)))
        rankings = rankings_of(spec.open(spec.local_parts(1)).search([q.text for q in questions], 2), len(questions))
        modes = itertools.cycle(["dg", "rag", "dg", "rag", "dr", "qcr"])
        orders = [Order(q, hits, next(modes), ("unseen", q.id)) for q, hits in zip(questions, rankings, strict=True)]
        smol = config.generators["smol"]
        written = Writer("smol", load_generator(smol), smol, config.generation, config.prompts).write(orders)
        rows = [
            (w.text, w.order.mode, any(is_near_copy(w.text, passage.text) for passage in w.order.context))
            for w in written
            if w.status == "ok"
        ]
        pd.DataFrame(rows, columns=["text", "mode", "near_copy"]).to_parquet(file)
    return pd.read_parquet(file)
