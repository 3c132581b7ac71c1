"""BM25 beside bm25s and Lucene, all on one core, on corpora of the given sizes. Lucene needs JAVA_HOME.

python -m benchmarks.bm25 1000000 3000000
"""

import csv
import itertools
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.corpora import public_data, questions, write_corpus
from benchmarks.measuring import hold_to_cores, ratio, run_rayrag, spread, timed
from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.documents import read_documents
from rayrag.corpus.records import Passage
from rayrag.corpus.tables import read_rows
from rayrag.retrieval.index import Index
from rayrag.retrieval.protocols import query_slices
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.storage.location import Location

K, REPEATS = 100, 5


def generated_passages() -> list[Passage]:
    """2,400 that LLMs wrote for the questions."""
    files = sorted(public_data().glob("sos/*-gen-*"))
    rows = itertools.chain.from_iterable(read_rows(Location.of(file), ["response"]) for file in files)
    return [Passage(f"llm-{n}", row.text(["response"]), is_llm=True) for n, row in enumerate(rows)]


def with_rayrag(corpus: Path, folder: Path) -> dict:
    run_rayrag("index", write_corpus(folder / "small.tsv", 100), "--out", folder / "small")  # compiles the kernels
    build, memory = run_rayrag("index", corpus, "--out", folder / "index", "resources.cpus=1")
    spec = RetrieverSpec(RetrieverConfig(), IndexConfig(), Index(Location.of(folder / "index")))
    queries, added = questions(), generated_passages()
    retriever = spec.open(spec.local_parts(1))
    hits = retriever.search(queries, K, columns=["id"])
    ids = hits["id"].to_pylist()
    retriever.delta(added[:1])
    return {
        "build": [build],
        "memory": memory,
        # A new retriever each time, so that it remembers no earlier hits.
        "search": timed(lambda: spec.open(spec.local_parts(1)).search(queries, K, columns=["id"]), REPEATS),
        "add": timed(lambda: retriever.search(queries, K, [retriever.delta(added)], ["id"]), REPEATS),
        "scores": [hits["score"].to_numpy()[rows] for rows in query_slices(hits, len(queries))],
        "top": [ids[rows][:20] for rows in query_slices(hits, len(queries))],
    }


def with_bm25s(corpus: Path, _: Path) -> dict:
    import bm25s
    import Stemmer

    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("porter"), "show_progress": False}
    model, tokens = bm25s.BM25(k1=0.9, b=0.4, method="lucene", backend="numba"), []

    queries = questions()

    def tokenize() -> None:
        with corpus.open(newline="") as file:
            rows = itertools.islice(csv.reader(file, delimiter="\t"), 1, None)
            tokens.append(bm25s.tokenize([f"{title}\n{text}" for _, text, title in rows], **options))

    def search() -> np.ndarray:
        return model.retrieve(bm25s.tokenize(queries, **options), k=K, n_threads=1, show_progress=False).documents

    [reading], [indexing] = timed(tokenize), timed(lambda: model.index(tokens[0], show_progress=False))
    top = [[str(row + 1) for row in rows[:20]] for rows in search()]
    return {"build": [reading + indexing], "reindex": [indexing], "search": timed(search, REPEATS), "top": top}


def with_lucene(corpus: Path, folder: Path) -> dict:
    """Only IndexSearcher.search is timed, on one merged segment: pyserini's fetching of ids would add to it."""
    from rayrag.retrieval.lucene import java, searcher_over
    from tests.lucene_index import build_lucene_index

    index = build_lucene_index(read_documents([Location.of(corpus)]), folder / "lucene", "-optimize")
    reader = java("index.DirectoryReader").open(
        java("store.FSDirectory").open(java("java.nio.file.Paths").get(str(index)))
    )
    searcher = searcher_over(reader, java("search.similarities.BM25Similarity")(0.9, 0.4))
    analyzer = java("io.anserini.analysis.DefaultEnglishAnalyzer").newDefaultInstance()
    maker = java("io.anserini.search.query.BagOfWordsQueryGenerator")()
    queries = [maker.buildQuery("contents", analyzer, text) for text in questions()]

    def search() -> list:
        return [searcher.search(query, K) for query in queries]

    timed(search, 2)  # for the JIT
    scores = [np.array([hit.score for hit in top.scoreDocs]) for top in search()]
    return {"search": timed(search, REPEATS), "scores": scores}


def compare(size: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus, results = write_corpus(Path(scratch) / "corpus.tsv", size), []
        for contender in (with_rayrag, with_bm25s, with_lucene):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results.append(process.submit(contender, corpus, Path(scratch)).result())
    ours, bm25s, lucene = results
    overlap = np.mean([len({*a} & {*b}) / 20 for a, b in zip(ours["top"], bm25s["top"], strict=True) if a])
    pairs = zip(ours["scores"], lucene["scores"], strict=True)
    agreeing = np.mean([len(a) == len(b) and np.allclose(a, b, rtol=1e-3) for a, b in pairs])
    print(f"\n{size:,} passages")
    print(f"agreement: top 20 with bm25s {overlap:.3f}; queries with Lucene's 100 scores to 0.1%: {agreeing:.1%}")
    for task, peer, theirs in (
        ("build", "bm25s", bm25s["build"]),
        ("search", "bm25s", bm25s["search"]),
        ("search", "Lucene", lucene["search"]),
        ("add", "bm25s's rebuild and search", [bm25s["build"][0] + min(bm25s["search"])]),
        ("add", "the same from kept tokens", [bm25s["reindex"][0] + min(bm25s["search"])]),
    ):
        print(f"{task}: rayrag {spread(ours[task])}, {peer} {spread(theirs)}: {ratio(theirs, ours[task])}")
    print(f"rayrag's build held {ours['memory']:.1f} GB at most", flush=True)


if __name__ == "__main__":
    if "JAVA_HOME" not in os.environ:
        sys.exit("Set JAVA_HOME to a JDK 21, and install pyserini.")
    hold_to_cores(1)
    for size in sys.argv[1:] or ["1000000", "3000000"]:
        compare(int(size))
