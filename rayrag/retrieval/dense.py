"""Dense retrieval over a read-only base and any number of deltas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from rayrag.corpus.records import Passage, contents_of
from rayrag.retrieval.encoders import as_stored
from rayrag.retrieval.parts import Added, Found, Part, joined, merge, on_each
from rayrag.retrieval.protocols import COLUMNS, Encoder
from rayrag.storage.arrays import Array

_REMEMBERED_QUERIES = 50_000
_RECALL_QUERIES = 100

Vectors = Mapping[int, Array]
"""float16 rows, by shard."""


class VectorSearch(Protocol):
    def top(self, queries: Array, k: int) -> Found:
        """Each query's best k or more, with exact scores."""


def exact_search(vectors: Vectors, device: str = "cpu") -> VectorSearch:
    from rayrag.retrieval.exact_search import ExactSearch

    return ExactSearch(vectors, device)


@dataclass
class DensePart(Part):
    """Vectors are opened at the first search, which a part that only fetches never has."""

    vectors: Callable[[], Vectors]
    open_search: Callable[[Vectors], VectorSearch]

    @cached_property
    def _search(self) -> VectorSearch:
        return self.open_search(self.vectors())

    def top(self, queries: Array, k: int, exact: bool = False) -> Found:
        found = (exact_search(self.vectors()) if exact else self._search).top(queries, k)
        return found.reaching(found.floors(len(queries), k))


class BaseHits(NamedTuple):
    vector: Array
    k: int
    places: Array
    scores: Array


def embed_passages(encoder: Encoder, passages: pa.Table) -> Array:
    return as_stored(encoder.embed(contents_of(passages, " ").to_pylist(), False), len(passages))


def search_base(parts: Sequence[DensePart], queries: Sequence[str], vectors: Array, k: int) -> dict[str, BaseHits]:
    found = joined(on_each(parts, lambda part: part.top(vectors, k)))
    found, _ = found.reaching(found.floors(len(queries), k)).ranked()
    bounds = np.searchsorted(found.query, np.arange(1, len(queries)))
    rows = zip(queries, vectors, np.split(found.place, bounds), np.split(found.score, bounds), strict=True)
    return {query: BaseHits(vector, k, places, scores) for query, vector, places, scores in rows}


def recall(parts: Sequence[DensePart], known: Mapping[str, BaseHits]) -> float:
    """The share of the exact top k that an approximate search found, on an even sample of its queries."""
    sample = list(known.values())[:: -(-len(known) // _RECALL_QUERIES)]
    k, vectors = min(hits.k for hits in sample), np.stack([hits.vector for hits in sample])
    exact, rank = joined(on_each(parts, lambda part: part.top(vectors, k, True))).ranked()
    exact = exact.where(rank < k)
    # By score, so that a passage with an equal score does as well.
    found = sum((hits.scores[:k] >= exact.score[exact.query == at].min()).sum() for at, hits in enumerate(sample))
    return float(found / len(exact.query))


class Dense:
    def __init__(self, base: Sequence[DensePart], encoder: Encoder, known: Mapping[str, BaseHits]) -> None:
        """The base never changes, so it is searched once per query. `known` has such results from elsewhere."""
        self._base = base
        self._encoder = encoder
        self._known = dict(known)

    def delta(self, passages: Sequence[Passage]) -> DensePart:
        added = Added(passages)
        vectors = {0: embed_passages(self._encoder, added.table)} if passages else {}
        return DensePart({0: added}, lambda: vectors, exact_search)

    def search(
        self, queries: Sequence[str], k: int, deltas: Sequence[DensePart] = (), columns: Sequence[str] = COLUMNS
    ) -> pa.Table:
        if not queries:
            return merge([], [], 0, k, columns)
        if len(self._known) > _REMEMBERED_QUERIES:
            self._known = {query: self._known[query] for query in queries if query in self._known}
        if new := [query for query in dict.fromkeys(queries) if query not in self._known or self._known[query].k < k]:
            self._known |= search_base(self._base, new, as_stored(self._encoder.embed(new, True), len(new)), k)
        known = [self._known[query] for query in queries]
        found = joined(
            [Found(np.full(len(hits.places), at), hits.places, hits.scores) for at, hits in enumerate(known)]
        )
        base = [(part, found.where((found.place >> 32) % len(self._base) == n)) for n, part in enumerate(self._base)]
        vectors = np.stack([hits.vector for hits in known])
        return merge(base, [(delta, delta.top(vectors, k)) for delta in deltas], len(queries), k, columns)

    def recall(self) -> float:
        return recall(self._base, self._known)
