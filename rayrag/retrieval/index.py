"""An index folder: shards of passages, each with its BM25 postings."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.passage_store import PassageShard, write_passages
from rayrag.corpus.records import Passage
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.bm25 import BM25, Segment
from rayrag.retrieval.postings import Postings
from rayrag.storage.location import Location
from rayrag.storage.manifest import read_manifest

INDEX = "index"


def passages_file(folder: Location, shard: int) -> Location:
    return folder / f"passages/{shard:05}.parquet"


def postings_folder(folder: Location, shard: int) -> Location:
    return folder / f"bm25/{shard:05}"


def write_shard(folder: Location, shard: int, passages: Sequence[Passage], config: IndexConfig) -> None:
    ordered = sorted(passages)
    write_passages(passages_file(folder, shard), ordered)
    Postings.build([p.contents for p in ordered], Analyzer(config)).save(postings_folder(folder, shard))


def index_manifest(folder: Location) -> dict[str, Any]:
    manifest = read_manifest(folder, INDEX)
    if manifest is None:
        raise UserError(f"{folder} is not an index: make one with `rayrag index`")
    if not manifest["finished"]:
        raise UserError(f"{folder} is an unfinished index: run its `rayrag index` command again")
    return manifest


class Index:
    def __init__(self, folder: Location) -> None:
        manifest = index_manifest(folder)
        self._config = IndexConfig(**manifest["config"])
        self._sizes: list[int] = manifest["shard_passages"]
        version = fingerprint(manifest["config_hash"], self._sizes)
        self._segments = [
            Segment(
                Postings.map(postings_folder(folder, shard).on_disk(version)),
                PassageShard(passages_file(folder, shard).on_disk(version)).fetch,
            )
            for shard in range(len(self._sizes))
        ]

    def bm25(self, config: RetrieverConfig) -> BM25:
        return BM25(self._segments, Analyzer(self._config), config)

    def sample(self, count: int, seed: int) -> list[Passage]:
        """Up to `count` passages in random order."""
        total = sum(self._sizes)
        drawn = np.random.default_rng(seed).choice(total, min(count, total), replace=False)
        passages: dict[int, Passage] = {}
        bounds = itertools.pairwise([0, *itertools.accumulate(self._sizes)])
        for segment, (start, end) in zip(self._segments, bounds, strict=True):
            rows = drawn[(drawn >= start) & (drawn < end)] - start
            passages |= {start + row: passage for row, passage in segment.fetch(rows.tolist()).items()}
        return [passages[position] for position in drawn.tolist()]
