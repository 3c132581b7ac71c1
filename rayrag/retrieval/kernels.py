"""The compiled loops of BM25."""

import heapq
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]


@njit(cache=True, nogil=True)
def invert(
    row_starts: Array, words: Array, word_starts: Array, word_terms: Array, num_terms: int
) -> tuple[Array, Array, Array, Array]:
    """Rows of words, each word standing for some terms, to postings: offsets, rows, counts and row lengths."""
    num_rows = len(row_starts) - 1
    lengths = np.zeros(num_rows, np.uint32)
    offsets = np.zeros(num_terms + 1, np.int64)
    last_row = np.full(num_terms, -1, np.int32)
    for row in range(num_rows):
        for word in words[row_starts[row] : row_starts[row + 1]]:
            for at in range(word_starts[word], word_starts[word + 1]):
                term = word_terms[at]
                lengths[row] += 1
                if last_row[term] != row:
                    last_row[term] = row
                    offsets[term + 1] += 1
    offsets = np.cumsum(offsets)
    rows = np.empty(offsets[-1], np.uint32)
    counts = np.zeros(offsets[-1], np.uint16)
    cursor = offsets[:-1] - 1
    last_row[:] = -1
    for row in range(num_rows):
        for word in words[row_starts[row] : row_starts[row + 1]]:
            for at in range(word_starts[word], word_starts[word + 1]):
                term = word_terms[at]
                if last_row[term] != row:
                    last_row[term] = row
                    cursor[term] += 1
                    rows[cursor[term]] = row
                if counts[cursor[term]] < 65535:
                    counts[cursor[term]] += 1
    return offsets, rows, counts, lengths


@njit(cache=True, nogil=True)
def top_rows(
    query_starts: Array,
    spans: Array,
    weights: Array,
    rows: Array,
    counts: Array,
    length_codes: Array,
    saturation: Array,
    k: int,
) -> tuple[Array, Array]:
    """Per query, the best k rows of one segment and their scores, unordered and padded with scores of 0.

    `spans` bounds each query term's postings. Of equal scores, the lower row wins.
    """
    num_queries = len(query_starts) - 1
    best_rows = np.zeros((num_queries, k), np.int64)
    best_scores = np.zeros((num_queries, k), np.float64)
    scores = np.zeros(len(length_codes), np.float64)
    for query in range(num_queries):
        terms = range(query_starts[query], query_starts[query + 1])
        for term in terms:
            for at in range(spans[term, 0], spans[term, 1]):
                count = np.float64(counts[at])
                scores[rows[at]] += weights[term] * (count / (count + saturation[length_codes[rows[at]]]))
        heap = [(0.0, 0) for _ in range(k)]
        for term in terms:
            for at in range(spans[term, 0], spans[term, 1]):
                row = int(rows[at])
                score = scores[row]
                if score > 0 and score >= heap[0][0]:
                    heapq.heappushpop(heap, (score, -np.int64(row)))  # type: ignore[misc]
                scores[row] = 0
        for place in range(k):
            best_scores[query, place] = heap[place][0]
            best_rows[query, place] = -heap[place][1]
    return best_rows, best_scores
