"""Real questions, and corpora of any size that are recombined from real passages."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rayrag.corpus.documents import read_documents
from rayrag.corpus.questions import read_questions
from rayrag.storage.location import Location

DATASETS = ("nq", "webq", "tqa", "pop")
_PIECE_WORDS = 24
_INVENTED_WORDS = 26**5
_ROWS_AT_ONCE = 100_000


def public_data() -> Path:
    if not os.environ.get("RAYRAG_TEST_DATA"):
        sys.exit("Set RAYRAG_TEST_DATA to a folder with wiki-qa/ and sos/; docs/performance.md describes them.")
    return Path(os.environ["RAYRAG_TEST_DATA"]).absolute()


def question_files() -> dict[str, str]:
    return {name: str(public_data() / f"sos/{name}-test-sample-200.jsonl") for name in DATASETS}


def questions() -> list[str]:
    """One loop's 800."""
    return [question.text for file in question_files().values() for question in read_questions(file)]


def write_corpus(file: Path, size: int) -> Path:
    """In DPR's layout. A passage is four runs of 24 real words, two each from two passages, and four invented words.

    Those follow Zipf's law over 12M words, so the vocabulary keeps growing as a real one does.
    """
    titles, pieces = [], []
    for document in read_documents([Location.of(public_data() / "wiki-qa/passages.tsv.xz")]):
        words = document.text.split()
        for first in range(0, len(words) - 2 * _PIECE_WORDS + 1, _PIECE_WORDS // 2):
            pieces += [" ".join(words[at : at + _PIECE_WORDS]) for at in (first, first + _PIECE_WORDS)]
            titles.append(document.title)
    titles, pieces, draw = pa.array(titles), pa.array(pieces), np.random.default_rng(0)
    with file.open("wb") as sink:
        sink.write(b"id\ttext\ttitle\n")
        for first in range(0, size, _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, size - first)
            sources = draw.integers(len(titles), size=(2, count))
            runs = [pieces.take(2 * source + half) for source in sources for half in (0, 1)]
            text = pc.binary_join_element_wise(*(part for run in runs for part in (run, _invented(draw, count))), " ")
            table = pa.table(
                {"id": np.arange(first, first + count) + 1, "text": text, "title": titles.take(sources[0])}
            )
            pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"))
    return file


def _invented(draw: np.random.Generator, count: int) -> pa.Array:
    ranks = (_INVENTED_WORDS ** draw.random(count)).astype(np.int64)
    letters = (ranks[:, None] // 26 ** np.arange(5) % 26 + ord("a")).astype(np.uint8)
    return pa.array(np.char.add(b"zq", letters.view("S5")[:, 0])).cast(pa.string())


def passages(count: int, seed: int = 0) -> list[str]:
    """Real ones, of all lengths."""
    texts = [document.text for document in read_documents([Location.of(public_data() / "wiki-qa/passages.tsv.xz")])]
    return random.Random(seed).sample(texts, count)
