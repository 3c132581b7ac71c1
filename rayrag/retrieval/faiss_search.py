"""FAISS indexes. They only propose rows: scores come from the stored vectors, as a delta's do."""

import math
from typing import Any

import faiss
import numpy as np

from rayrag.errors import UserError
from rayrag.hashing import derive_seed
from rayrag.retrieval.dense import Vectors
from rayrag.retrieval.exact_search import ExactSearch, has_room
from rayrag.retrieval.parts import Found
from rayrag.storage.arrays import Array
from rayrag.storage.location import Location

_CODEWORDS = 256
_POINTS_PER_CENTROID = 40
_MAX_LISTS = 4096
_ADDED_AT_ONCE = 16_384
_MAX_GPU_K = 2048


class FlatSearch:
    def __init__(self, vectors: Vectors, device: str = "cpu") -> None:
        self._exact = ExactSearch(vectors)
        self._places = np.concatenate([number << 32 | np.arange(len(rows)) for number, rows in vectors.items()])
        self._index: Any = faiss.IndexFlatIP(next(iter(vectors.values())).shape[1])
        self._deepest = len(self._places)
        if faiss.get_num_gpus() and has_room(device, 4 * self._index.d * len(self._places)):
            self._resources = faiss.StandardGpuResources()
            self._index = faiss.index_cpu_to_gpu(self._resources, int(device.partition(":")[2] or 0), self._index)
            self._deepest = min(self._deepest, _MAX_GPU_K)
        for rows in vectors.values():
            self._index.add(rows.astype(np.float32))

    def top(self, queries: Array, k: int) -> Found:
        """Twice as many are rescored, so that FAISS's rounding and its order of ties decide next to nothing."""
        if self._deepest < min(k, len(self._places)):
            return self._exact.top(queries, k)
        _, rows = self._index.search(queries.astype(np.float32), max(1, min(2 * k, self._deepest)))
        return self._exact.scored(queries, (rows >= 0).nonzero()[0], self._places[rows[rows >= 0]])


class IvfPqSearch:
    def __init__(self, vectors: Vectors, folder: Location, probes: int, rescored: int) -> None:
        self._exact = ExactSearch(vectors)
        self._index = _read(trained_file(folder))
        for shard in vectors:
            self._index.merge_from(_read(codes_file(folder, shard)), 0)
        self._index.nprobe = probes
        self._rescored = rescored

    def top(self, queries: Array, k: int) -> Found:
        _, places = self._index.search(queries.astype(np.float32), max(1, min(k * self._rescored, self._index.ntotal)))
        return self._exact.scored(queries, (places >= 0).nonzero()[0], places[places >= 0])


def trained_file(folder: Location) -> Location:
    return folder / "trained.faiss"


def codes_file(folder: Location, shard: int) -> Location:
    return folder / f"{shard:05}.faiss"


def require_trainable(num_rows: int) -> None:
    if num_rows < _CODEWORDS:
        raise UserError(f"retriever.faiss=ivfpq needs {_CODEWORDS} passages or more, and there are {num_rows}")


def train_ivfpq(vectors: Vectors, folder: Location) -> None:
    """One quantiser for all shards, so that their lists merge. A code has a byte for about every 8 dimensions."""
    num_rows, width = sum(map(len, vectors.values())), next(iter(vectors.values())).shape[1]
    lists = max(1, min(_MAX_LISTS, math.isqrt(num_rows), num_rows // _POINTS_PER_CENTROID))
    share = _POINTS_PER_CENTROID * max(lists, _CODEWORDS) / num_rows
    draw = np.random.default_rng(derive_seed("ivfpq"))
    sample = np.concatenate([rows[draw.random(len(rows)) < share] for rows in vectors.values()])
    pieces = next(count for count in range(max(1, width // 8), width + 1) if not width % count)
    index: Any = faiss.index_factory(width, f"IVF{lists},PQ{pieces}np", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1
    index.train(sample.astype(np.float32))
    trained_file(folder).write_bytes(faiss.serialize_index(index).data)


def encode_shard(rows: Array, shard: int, folder: Location) -> None:
    index = _read(trained_file(folder))
    for first in range(0, len(rows), _ADDED_AT_ONCE):
        block = rows[first : first + _ADDED_AT_ONCE].astype(np.float32)
        index.add_with_ids(block, shard << 32 | np.arange(first, first + len(block)))
    codes_file(folder, shard).write_bytes(faiss.serialize_index(index).data)


def _read(file: Location) -> Any:
    return faiss.deserialize_index(np.frombuffer(file.read_bytes(), np.uint8))
