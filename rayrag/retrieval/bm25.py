"""Lucene's BM25 over a read-only base and any number of deltas."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rayrag.config.schema import RetrieverConfig
from rayrag.corpus.records import Passage
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.kernels import Array, top_rows
from rayrag.retrieval.postings import CODED_LENGTHS, Postings
from rayrag.retrieval.protocols import Hit, best_first


class Segment(NamedTuple):
    """Rows are in the order of their passage ids, so the lower row wins a tie."""

    postings: Postings
    fetch: Callable[[Sequence[int]], Mapping[int, Passage]]


class BM25:
    def __init__(self, base: Sequence[Segment], analyzer: Analyzer, config: RetrieverConfig) -> None:
        self._base = base
        self._analyzer = analyzer
        self._config = config

    def delta(self, passages: Sequence[Passage]) -> Segment:
        by_row = dict(enumerate(sorted(passages)))
        return Segment(Postings.build([p.contents for p in by_row.values()], self._analyzer), lambda _: by_row)

    def search(self, queries: Sequence[str], k: int, deltas: Sequence[Segment] = ()) -> list[list[Hit]]:
        segments = [*self._base, *deltas]
        num_rows, total_length = sum((segment.postings.totals for segment in segments), np.zeros(2, np.int64))
        if not num_rows or not queries:
            return [[] for _ in queries]
        k = min(k, int(num_rows))

        bags = [Counter(self._analyzer.term_ids(query)) for query in queries]
        query_starts = np.cumsum([0, *map(len, bags)])
        terms = np.array([term for bag in bags for term in bag], np.uint64)
        repeats = np.array([count for bag in bags for count in bag.values()], np.float64)
        spans = [segment.postings.spans(terms) for segment in segments]

        # The statistics are those of all segments together, so the ranking is that of a rebuild.
        frequency = np.sum([span[:, 1] - span[:, 0] for span in spans], axis=0)
        weights = repeats * np.log(1 + (num_rows - frequency + 0.5) / (frequency + 0.5))
        k1, b = self._config.k1, self._config.b
        saturation = k1 * (1 - b + b * CODED_LENGTHS / (total_length / num_rows))

        found = [
            top_rows(query_starts, span, weights, p.rows, p.counts, p.length_codes, saturation, k)
            for span, (p, _) in zip(spans, segments, strict=True)
        ]
        return _merge(segments, found, k)


def _merge(segments: Sequence[Segment], found: Sequence[tuple[Array, Array]], k: int) -> list[list[Hit]]:
    """Fetch only the rows that reach a query's k-th score."""
    floor = np.partition(np.hstack([scores for _, scores in found]), -k, axis=1)[:, -k, None]
    hits: list[list[Hit]] = [[] for _ in floor]
    for segment, (rows, scores) in zip(segments, found, strict=True):
        reached = (scores >= floor) & (scores > 0)
        chosen = rows[reached].tolist()
        passages = segment.fetch(chosen)
        for query, row, score in zip(reached.nonzero()[0].tolist(), chosen, scores[reached].tolist(), strict=True):
            hits[query].append(Hit(passages[row], score))
    return [best_first(ranking)[:k] for ranking in hits]
