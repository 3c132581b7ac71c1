"""The paper's corpus size on this machine. It needs 1.8 KB of disk per passage under TMPDIR, and frees it.

python -m benchmarks.bm25_at_scale 21000000
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.bm25 import K, generated_passages
from benchmarks.corpora import questions, write_corpus
from benchmarks.measuring import drop_from_page_cache, run_rayrag, spread, timed
from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.retrieval.index import Index
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.runtime.hardware import this_machine
from rayrag.storage.location import Location


def main(size: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if shutil.disk_usage(scratch).free < 1800 * size:
            sys.exit(f"{scratch} needs {1800 * size / 2**30:.0f} GB of free disk.")
        corpus, index = write_corpus(Path(scratch) / "corpus.tsv", size), Path(scratch) / "index"
        seconds, memory = run_rayrag("index", corpus, "--out", index)
        corpus.unlink()
        disk = sum(file.stat().st_size for file in index.rglob("*")) / 2**30
        print(f"build: {seconds / 60:.1f} min, {memory:.1f} GB of memory at most, {disk:.1f} GB on disk", flush=True)

        spec = RetrieverSpec(RetrieverConfig(), IndexConfig(), Index(Location.of(index)))
        queries, threads = questions(), this_machine().cpus

        def first_search() -> None:
            spec.open(spec.local_parts(threads)).search(queries, K)

        drop_from_page_cache(index)
        print(f"open, search 800 questions and fetch their text, from a cold disk: {spread(timed(first_search))}")
        print(f"the same from the page cache: {spread(timed(first_search, 3))}")
        retriever = spec.open(spec.local_parts(threads))
        retriever.search(queries, K)
        deltas = [retriever.delta(generated_passages())]
        print(f"the next loop, with 2,400 more: {spread(timed(lambda: retriever.search(queries, K, deltas), 3))}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21_000_000)
