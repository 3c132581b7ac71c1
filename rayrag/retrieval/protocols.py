"""What the loop needs of a retriever, an encoder and a reranker."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from rayrag.corpus.records import PASSAGES, Passage, passages_of
from rayrag.storage.arrays import Array

COLUMNS = tuple(PASSAGES.names)


class Hit(NamedTuple):
    passage: Passage
    score: float


class Retriever(Protocol):
    def delta(self, passages: Sequence[Passage]) -> Any:
        """Prepare added passages for searching. The base is never changed."""

    def search(
        self, queries: Sequence[str], k: int, deltas: Sequence[Any] = (), columns: Sequence[str] = COLUMNS
    ) -> pa.Table:
        """The best k of the base and the deltas together: `query` (its position), `score`, `is_llm` and at least
        `columns`. Rows are in order of query, falling score and passage id."""


class Encoder(Protocol):
    def embed(self, texts: Sequence[str], are_queries: bool) -> Array:
        """One vector per text. Relevance is their dot product."""


class Reranker(Protocol):
    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        """One score per pair; higher is more relevant."""


def best_first(hits: Sequence[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.passage.id))


def first_k(hits: pa.Table, k: int) -> pa.Table:
    hits = hits.sort_by([("query", "ascending"), ("score", "descending"), ("id", "ascending")])
    query = hits["query"].to_numpy()
    return hits.filter(np.arange(len(query)) - np.searchsorted(query, query) < k)


def query_slices(hits: pa.Table, num_queries: int) -> list[slice]:
    bounds = np.searchsorted(hits["query"].to_numpy(), np.arange(num_queries + 1)).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def rankings_of(hits: pa.Table, num_queries: int) -> list[list[Passage]]:
    passages = passages_of(hits)
    return [passages[rows] for rows in query_slices(hits, num_queries)]
