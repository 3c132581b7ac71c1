"""What a dense retriever adds to an index: a folder of float16 shards, and one of IVF-PQ codes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rayrag.hashing import fingerprint
from rayrag.retrieval.dense import Vectors
from rayrag.retrieval.index import Index
from rayrag.storage.arrays import map_array
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, Identity, is_finished

VECTORS, CODES = "dense", "ivfpq"


@dataclass(frozen=True)
class Derived:
    """Named by its identity, so an index can have those of several encoders, and never the wrong one."""

    kind: str
    folder: Location
    identity: Identity

    @classmethod
    def find(cls, kind: str, index: Index, encoder: Identity, folders: Sequence[Location]) -> Derived:
        """The first that the index or one of `folders` has. If none has, they are yet to be made in the last."""
        of_passages = {f"retriever.{key}": value for key, value in encoder.items() if key != "query_prefix"}
        identity = {"index": index.version} | of_passages
        places = [cls(kind, at / f"{kind}/{fingerprint(identity)[:12]}", identity) for at in (index.folder, *folders)]
        return next(filter(cls.is_finished, places), places[-1])

    def is_finished(self) -> bool:
        return is_finished(self.folder, self.kind, self.identity)


def vectors_file(folder: Location, shard: int) -> Location:
    return folder / f"{shard:05}.npy"


def map_vectors(index: Index, vectors: Derived, shards: Iterable[int]) -> Vectors:
    # Embedding again on other hardware gives other numbers under the same identity.
    version = (vectors.folder / MANIFEST).content_hash()
    mapped = {n: map_array(vectors_file(vectors.folder, n).on_disk(version)) for n in shards if index.sizes[n]}
    for n, rows in mapped.items():
        index.require_rows(vectors_file(vectors.folder, n), n, len(rows))
    return mapped
