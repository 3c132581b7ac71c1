"""A search over parts: groups of an index's shards, in this process or on actors, and deltas."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from rayrag.corpus.records import PASSAGES, Passage, table_of
from rayrag.retrieval.protocols import first_k
from rayrag.storage.arrays import Array


class Found(NamedTuple):
    query: Array
    place: Array
    """The shard's number << 32 | the row."""
    score: Array

    def where(self, chosen: Array) -> Found:
        return Found(*(column[chosen] for column in self))

    def reaching(self, floors: Array) -> Found:
        return self.where(self.score >= floors[self.query])

    def ranked(self) -> tuple[Found, Array]:
        """In order of query, falling score and place, with each one's rank from 0."""
        ordered = self.where(np.lexsort((self.place, -self.score, self.query)))
        return ordered, np.arange(len(ordered.query)) - np.searchsorted(ordered.query, ordered.query)

    def floors(self, num_queries: int, k: int) -> Array:
        """Each query's k-th score."""
        order = np.argsort(self.query, kind="stable")
        floors = np.full(num_queries, -np.inf)
        for query, scores in enumerate(np.split(self.score[order], np.cumsum(np.bincount(self.query)))):
            if len(scores) >= k:
                floors[query] = np.partition(scores, -k)[-k]
        return floors


def joined(many: Sequence[Found]) -> Found:
    nothing = Found(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
    return Found(*map(np.concatenate, zip(nothing, *many, strict=True)))


class Store(Protocol):
    """Its rows are in the order of their passage ids, so the lower row wins a tie."""

    def fetch(self, rows: Array, columns: Sequence[str]) -> pa.Table: ...


class Added:
    def __init__(self, passages: Sequence[Passage]) -> None:
        self.table = table_of(sorted(passages), PASSAGES)

    def fetch(self, rows: Array, columns: Sequence[str]) -> pa.Table:
        return self.table.select(columns).take(rows)


@dataclass
class Part:
    stores: Mapping[int, Store]

    def fetch(self, places: Array, columns: Sequence[str]) -> pa.Table:
        distinct, positions = np.unique(places, return_inverse=True)
        shards, starts = np.unique(distinct >> 32, return_index=True)
        rows = np.split(distinct & 0xFFFFFFFF, starts[1:])
        tables = [self.stores[shard].fetch(mine, columns) for shard, mine in zip(shards.tolist(), rows, strict=True)]
        return pa.concat_tables(tables).take(positions)


def on_each[P, R](parts: Sequence[P], work: Callable[[P], R]) -> list[R]:
    """All at once: a part either waits for its actor or runs code that releases the GIL."""
    if len(parts) < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(len(parts)) as threads:
        return list(threads.map(work, parts))


def merge(
    base: Sequence[tuple[Part, Found]],
    deltas: Sequence[tuple[Part, Found]],
    num_queries: int,
    k: int,
    columns: Sequence[str],
) -> pa.Table:
    """Only what reaches a query's k-th score is fetched."""
    floors = joined([found for _, found in (*base, *deltas)]).floors(num_queries, k)
    columns = list(dict.fromkeys(["id", *columns]))

    def fetched(part: Part, found: Found, is_llm: bool) -> pa.Table:
        found = found.reaching(floors)
        passages = part.fetch(found.place, columns) if len(found.place) else table_of([], PASSAGES).select(columns)
        scored = {"query": found.query, "score": found.score.astype(float), "is_llm": np.full(len(passages), is_llm)}
        return pa.table(scored | {name: passages[name] for name in columns})

    tables = [*on_each(base, lambda pair: fetched(*pair, False)), *(fetched(*pair, True) for pair in deltas)]
    return first_k(pa.concat_tables(tables or [fetched(Part({}), joined([]), False)]), k)
