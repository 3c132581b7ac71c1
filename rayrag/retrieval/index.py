"""An index folder: shards of passages, each with its BM25 postings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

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
        sizes = manifest["shard_passages"]
        version = fingerprint(manifest["config_hash"], sizes)
        self._shards = [PassageShard(passages_file(folder, n).on_disk(version)) for n in range(len(sizes))]
        self._segments = [
            Segment(Postings.map(postings_folder(folder, n).on_disk(version)), shard.fetch)
            for n, shard in enumerate(self._shards)
        ]

    def bm25(self, config: RetrieverConfig) -> BM25:
        return BM25(self._segments, Analyzer(self._config), config)

    def sample(self, count: int, seed: int) -> list[Passage]:
        """Up to `count` passages in random order. The draw goes by id, so it does not depend on the shards."""
        drawn = np.zeros(0, [("draw", np.uint64), ("shard", np.int64), ("row", np.int64)])
        for number, shard in enumerate(self._shards):
            draws = np.fromiter((xxhash.xxh3_64_intdigest(i.encode(), seed) for i in shard.ids()), np.uint64)
            rows = np.argsort(draws)[:count]
            drawn = np.concatenate(
                [drawn, np.rec.fromarrays([draws[rows], np.full_like(rows, number), rows], drawn.dtype)]
            )
            drawn = drawn[np.argsort(drawn["draw"])[:count]]
        fetched = [shard.fetch(drawn["row"][drawn["shard"] == n].tolist()) for n, shard in enumerate(self._shards)]
        return [fetched[shard][row] for _, shard, row in drawn.tolist()]
