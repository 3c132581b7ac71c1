"""An index folder: shards of passages, each with its BM25 postings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from rayrag.config.schema import IndexConfig
from rayrag.corpus.downloads import download
from rayrag.corpus.passage_store import PassageShard, write_passages
from rayrag.corpus.records import Passage, passages_of
from rayrag.errors import StageError, UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.bm25 import BM25Part
from rayrag.retrieval.parts import Part
from rayrag.retrieval.postings import Postings
from rayrag.retrieval.protocols import COLUMNS
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, read_manifest

INDEX = "index"
SHARD_FOLDERS = ("passages", "positions", "bm25")


def passages_file(folder: Location, shard: int) -> Location:
    return folder / f"passages/{shard:05}.parquet"


def _positions_file(folder: Location, shard: int) -> Location:
    return folder / f"positions/{shard:05}.npy"


def _postings_folder(folder: Location, shard: int) -> Location:
    return folder / f"bm25/{shard:05}"


def write_shard(folder: Location, shard: int, passages: pa.Table, config: IndexConfig) -> None:
    """`passages` are in order of id."""
    write_passages(passages_file(folder, shard), _positions_file(folder, shard), passages)
    Postings.build(passages, Analyzer(config)).save(_postings_folder(folder, shard))


def index_manifest(folder: Location) -> dict[str, Any]:
    manifest = read_manifest(folder, INDEX)
    if manifest is None:
        raise UserError(f"{folder} is not an index: make one with `rayrag index`")
    if not manifest["finished"]:
        raise UserError(f"{folder} is an unfinished index: run its `rayrag index` command again")
    return manifest


def given_index(sources: Sequence[str], where: str | None) -> Location | None:
    """If a rayrag folder stands in place of a corpus's files."""
    folder = next((folder for folder in map(download, sources) if (folder / MANIFEST).is_file()), None)
    if folder and len(sources) > 1:
        raise UserError(f"{folder} is a rayrag folder, and cannot be combined with other sources")
    if folder and where:
        raise UserError("where= needs the files themselves: an index keeps no other columns")
    return folder


class Index:
    """Shards are opened on request, so a node copies from S3 only those that it searches."""

    def __init__(self, folder: Location) -> None:
        manifest = index_manifest(folder)
        self.folder = folder
        self.config = IndexConfig(**manifest["config"])
        self.sizes: list[int] = manifest["shard_passages"]
        self.version = fingerprint(manifest["config_hash"], self.sizes)
        if manifest["analyzer"] != Analyzer(self.config).signature():
            raise UserError(f"{folder} was made with another release of the analyser or of PyStemmer: build it again")

    def shares(self, count: int) -> list[range]:
        """The shards in up to `count` groups. Shard n is in group n modulo their number."""
        count = min(count, len(self.sizes))
        return [range(first, len(self.sizes), count) for first in range(count)]

    def stores(self, shards: Iterable[int]) -> dict[int, PassageShard]:
        stores = {}
        for n in shards:
            files = passages_file(self.folder, n), _positions_file(self.folder, n)
            stores[n] = PassageShard(*(file.on_disk(self.version) for file in files))
            self.require_rows(files[1], n, len(stores[n]))
        return stores

    def bm25_part(self, shards: range) -> BM25Part:
        segments = {n: Postings.map(_postings_folder(self.folder, n).on_disk(self.version)) for n in shards}
        for n, postings in segments.items():
            self.require_rows(_postings_folder(self.folder, n), n, postings.totals[0])
        return BM25Part(self.stores(shards), segments)

    def require_rows(self, file: Location, shard: int, rows: int) -> None:
        if rows != self.sizes[shard]:
            raise StageError(f"{file} has {rows:,} rows, not {self.sizes[shard]:,}: it is of another index")

    def sample(self, count: int, seed: int) -> list[Passage]:
        """Up to `count` passages in random order. The draw goes by id, so it does not depend on the shards."""
        draws, places = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        for shard, size in enumerate(self.sizes):
            ids = passages_file(self.folder, shard).read_table(["id"])["id"].to_numpy()
            mine = np.fromiter((xxhash.xxh3_64_intdigest(i.encode(), seed) for i in ids), np.uint64)
            draws, places = np.append(draws, mine), np.append(places, shard << 32 | np.arange(size))
            lowest = np.argsort(draws)[:count]
            draws, places = draws[lowest], places[lowest]
        return passages_of(Part(self.stores(np.unique(places >> 32).tolist())).fetch(places, COLUMNS))
