"""Lucene's BM25 over a read-only base and any number of deltas."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rayrag.config.schema import RetrieverConfig
from rayrag.corpus.records import Passage
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.parts import Added, Found, Part, joined, merge, on_each
from rayrag.retrieval.postings import CODED_LENGTHS, Postings
from rayrag.retrieval.protocols import COLUMNS
from rayrag.retrieval.scoring_kernels import TOTAL_WEIGHT, UNIT, Lists, rescore, top_rows
from rayrag.storage.arrays import Array

_REMEMBERED_QUERIES = 50_000


class Queries(NamedTuple):
    """Weighted by the statistics of all parts together, so that the ranking is that of a rebuild."""

    texts: Sequence[str]
    terms: Array
    """Distinct term ids."""
    starts: Array
    """Query i has the entries from starts[i] to starts[i + 1] of `term_numbers` and `weights`."""
    term_numbers: Array
    weights: Array
    saturation: Array
    """By coded length."""

    def lists(self, postings: Postings) -> Lists:
        spans, bounds = postings.find(self.terms)
        spans, ceilings = spans[self.term_numbers], self._impacts(bounds)[self.term_numbers]
        impacts = self._impacts(postings.pairs)
        return Lists(self.starts, self.weights, spans, ceilings, postings.rows, postings.pair_numbers, impacts)

    def _impacts(self, pairs: Array) -> Array:
        counts = pairs[:, 0].astype(float)
        return np.ceil(UNIT * (counts / np.maximum(counts + self.saturation[pairs[:, 1]], 1))).astype(np.int32)


@dataclass
class BM25Part(Part):
    segments: Mapping[int, Postings]
    _last_hits: dict[str, Array] = field(default_factory=dict)

    def statistics(self, terms: Array) -> Array:
        """The number of rows, their total length, and each term's document frequency."""
        total = np.zeros(2 + len(terms), np.int64)
        for postings in self.segments.values():
            total += np.concatenate([postings.totals[1:], np.diff(postings.find(terms)[0])[:, 0]])
        return total

    def top(self, queries: Queries, best: Array, remember: bool) -> tuple[Found, Array]:
        """`best`: each query's k highest scores elsewhere, falling. It is returned with this part's merged in."""
        best, k = best.copy(), best.shape[1]
        lists = {number: queries.lists(postings) for number, postings in self.segments.items()}
        floors = self._floors_from_last_hits(queries, lists, k)
        many = []
        for number, postings in self.segments.items():
            query, row, score = top_rows(lists[number], postings.totals[0], floors, best).T
            many.append(Found(query, number << 32 | row, score))
        found = joined(many).reaching(best[:, -1])
        if remember and len(self._last_hits) < _REMEMBERED_QUERIES:
            places = np.split(found.place[np.argsort(found.query)], np.cumsum(np.bincount(found.query)))
            self._last_hits |= {q: mine[:k] for q, mine in zip(queries.texts, places, strict=False) if len(mine) >= k}
        return found, best

    def _floors_from_last_hits(self, queries: Queries, lists: Mapping[int, Lists], k: int) -> Array:
        """A delta moves every score a little, so the earlier hits are scored again. Any k rows give a floor."""
        places = np.full((len(queries.texts), k), -1, np.int64)
        for at, text in enumerate(queries.texts):
            if len(last := self._last_hits.get(text, ())) == k:
                places[at] = last
        scores = np.zeros_like(places)
        for number in lists if (places[:, 0] >= 0).any() else ():
            rescore(lists[number], places, number, scores)
        return np.asarray(scores.min(axis=1))


class BM25:
    def __init__(self, base: Sequence[BM25Part], analyzer: Analyzer, config: RetrieverConfig) -> None:
        self._base = base
        self._analyzer = analyzer
        self._config = config

    def delta(self, passages: Sequence[Passage]) -> BM25Part:
        added = Added(passages)
        return BM25Part({0: added}, {0: Postings.build(added.table, self._analyzer)})

    def search(
        self, queries: Sequence[str], k: int, deltas: Sequence[BM25Part] = (), columns: Sequence[str] = COLUMNS
    ) -> pa.Table:
        weighted, units, num_rows = self._weighted(queries, deltas)
        k = max(1, min(k, num_rows))
        best = np.zeros((len(queries), k), np.int64)
        added = []
        for delta in deltas:  # first, as what they hold was written for these queries, and so raises the floors
            found, best = delta.top(weighted, best, False)
            added.append((delta, found))
        base = on_each(self._base, lambda part: (part, part.top(weighted, best, True)[0]))
        hits = merge(base, added, len(queries), k, columns)
        return hits.set_column(1, "score", pa.array(hits["score"].to_numpy() / units[hits["query"].to_numpy()]))

    def _weighted(self, queries: Sequence[str], deltas: Sequence[BM25Part]) -> tuple[Queries, Array, int]:
        """Also what a score of 1 is for each query as an integer, and the number of rows."""
        bags = [Counter(self._analyzer.term_ids(query)) for query in queries]
        owners = np.repeat(np.arange(len(bags)), list(map(len, bags)))
        terms, numbers = np.unique(np.array([term for bag in bags for term in bag], np.uint64), return_inverse=True)
        repeats = np.array([count for bag in bags for count in bag.values()], np.int64)

        parts = [*on_each(self._base, lambda part: part.statistics(terms)), *(d.statistics(terms) for d in deltas)]
        total = sum(parts, np.zeros(2 + len(terms), np.int64))
        num_rows, frequency = int(total[0]), total[2:][numbers]
        idf = np.log(1 + (num_rows - frequency + 0.5) / (frequency + 0.5)) * (frequency > 0)
        units = TOTAL_WEIGHT / np.maximum(np.bincount(owners, idf * repeats, len(bags)), 1e-9)
        weights = repeats * np.ceil(idf * units[owners]).astype(np.int64)
        order = np.lexsort((-weights, owners))

        k1, b = self._config.k1, self._config.b
        saturation = k1 * (1 - b + b * CODED_LENGTHS / (total[1] / num_rows if num_rows else 1))
        starts = np.cumsum([0, *map(len, bags)])
        return Queries(queries, terms, starts, numbers[order], weights[order], saturation), units, num_rows
