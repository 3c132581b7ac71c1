"""Exact dense search beside FAISS's flat index: 800 queries over random vectors of 768 dimensions.

python -m benchmarks.dense 1000000        on the CPU, beside FAISS
python -m benchmarks.dense 21000000 cuda  on a GPU, alone
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import ratio, spread, timed
from rayrag.storage.arrays import map_array

K, SHARD_ROWS, WIDTH, REPEATS = 100, 200_000, 768, 3


def vectors(count: int, seed: int) -> np.ndarray:
    """They share a direction, as real embeddings do, which crowds their scores together."""
    return ((np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32) + 0.7) / 32).astype(np.float16)


def resident_gb() -> float:
    return psutil.Process().memory_info().rss / 2**30


def with_rayrag(files: list[Path], device: str) -> tuple[list[float], float, np.ndarray]:
    from rayrag.retrieval.exact_search import ExactSearch

    before, queries = resident_gb(), vectors(800, 0)
    search = ExactSearch(dict(enumerate(map(map_array, files))), device)
    found, rank = search.top(queries, K).ranked()
    rows = (found.place >> 32) * SHARD_ROWS + (found.place & 0xFFFFFFFF)
    return (
        timed(lambda: search.top(queries, K).ranked(), REPEATS),
        resident_gb() - before,
        rows[rank < K].reshape(-1, K),
    )


def with_faiss(files: list[Path], _: str) -> tuple[list[float], float, np.ndarray]:
    import faiss

    before, queries = resident_gb(), vectors(800, 0).astype(np.float32)
    index = faiss.IndexFlatIP(WIDTH)
    for file in files:
        index.add(np.load(file).astype(np.float32))
    rows = index.search(queries, K)[1]
    return timed(lambda: index.search(queries, K), REPEATS), resident_gb() - before, rows


def main(size: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files, results = [Path(scratch) / f"{first}.npy" for first in range(0, size, SHARD_ROWS)], []
        for number, file in enumerate(files):
            np.save(file, vectors(min(SHARD_ROWS, size - number * SHARD_ROWS), number + 1))
        for contender in [with_rayrag, with_faiss] if device == "cpu" else [with_rayrag]:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results.append(process.submit(contender, files, device).result())
            print(f"{contender.__name__}: {spread(results[-1][0])}, {results[-1][1]:.2f} GB resident", flush=True)
    if device == "cpu":
        (ours, _, our_rows), (theirs, _, their_rows) = results
        overlap = np.mean([len({*a} & {*b}) / K for a, b in zip(our_rows, their_rows, strict=True)])
        print(f"{ratio(theirs, ours)} as fast; the top {K} overlap by {overlap:.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, sys.argv[2] if sys.argv[2:] else "cpu")
