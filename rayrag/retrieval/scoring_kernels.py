"""The compiled loops that score one segment with BM25.

Scores are integers, so a sum does not depend on the order of its terms, and pruning cannot move a tie.
A term adds weight * impact / UNIT, rounded up.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from rayrag.storage.arrays import Array

UNIT_BITS = 30
UNIT = 1 << UNIT_BITS
TOTAL_WEIGHT = 1 << 27
"""What a query's weights add up to: finer than Lucene's float32, with room for many queries in an int32."""
# Lists are left unread while together they can add at most this share of the floor. With a share near 1, as in
# MaxScore, nearly every row of the other lists has to be looked up in them, which costs more than reading them.
_UNREAD_SHARE = 0.3
_POSTINGS_PER_LOOKUP = 48


class Lists(NamedTuple):
    """The posting lists of some queries in one segment. A query's terms come in order of falling weight."""

    query_starts: Array
    weights: Array
    spans: Array
    """Where each term's postings start and end."""
    ceilings: Array
    """Each term's highest possible impact."""
    rows: Array
    pair_numbers: Array
    impacts: Array
    """By pair number."""


@njit(cache=True, nogil=True, inline="always")
def _added(weight: int, impact: int) -> int:
    return (weight * impact + UNIT - 1) >> UNIT_BITS


@njit(cache=True, nogil=True, inline="always")
def _look_up(rows: Array, pair_numbers: Array, impacts: Array, weight: int, row: int) -> int:
    at, size = 0, len(rows)
    while size > 1:
        half = size >> 1
        at += half * (rows[np.uint64(at + half)] <= row)
        size -= half
    return _added(weight, impacts[pair_numbers[at]]) if size and rows[at] == row else 0


@njit(cache=True, nogil=True)
def rescore(lists: Lists, places: Array, segment: int, scores: Array) -> None:
    """Adds to `scores` those of each query's `places` that lie in this segment."""
    for query in range(len(places)):
        for at in range(places.shape[1]):
            if places[query, at] >> 32 == segment:
                for term in range(lists.query_starts[query], lists.query_starts[query + 1]):
                    start, end = lists.spans[term, 0], lists.spans[term, 1]
                    rows, numbers, row = lists.rows[start:end], lists.pair_numbers[start:end], places[query, at]
                    scores[query, at] += _look_up(rows, numbers, lists.impacts, lists.weights[term], row & 0xFFFFFFFF)


@njit(cache=True, nogil=True)
def top_rows(lists: Lists, num_rows: int, floors: Array, best: Array) -> Array:
    """(query, row, score) for each query's best k rows that reach its floor. Of equal scores, the lower row wins.

    `best` holds each query's k highest scores so far, falling, and gains this segment's.
    """
    k = best.shape[1]
    found = np.empty((len(best) * min(k, num_rows), 3), np.int64)
    scores, held, spare = np.zeros(num_rows, np.int32), np.empty(num_rows + 1, np.uint32), np.empty(num_rows, np.int64)
    count = zero = 0
    for query in range(len(best)):
        floor = max(floors[query], best[query, k - 1], 1)
        ceiling = 0
        for term in range(lists.query_starts[query], lists.query_starts[query + 1]):
            ceiling += _added(lists.weights[term], lists.ceilings[term])
        if ceiling < floor:
            continue
        # Clearing the scores costs as much as a long list, so each query counts from above the last one's ceiling.
        if zero + ceiling >= 1 << 31:
            scores[:] = zero = 0
        size = _rank_rows(lists, query, k, floor, ceiling, zero, scores, held, spare)
        zero += ceiling
        earlier, taken = best[query].copy(), 0
        for at in range(size):
            found[count + at, 0], found[count + at, 2] = query, -(spare[at] >> 32)
            found[count + at, 1] = spare[at] & 0xFFFFFFFF
        for at in range(k if size else 0):
            is_new = taken < size and found[count + taken, 2] > earlier[at - taken]
            best[query, at] = found[count + taken, 2] if is_new else earlier[at - taken]
            taken += is_new
        count += size
    return found[:count].copy()


@njit(cache=True, nogil=True)
def _rank_rows(
    lists: Lists, query: int, k: int, floor: int, unread: int, zero: int, scores: Array, held: Array, spare: Array
) -> int:
    """Leaves -score << 32 | row for up to k rows in `spare`, best first, and returns how many.

    `unread` is the most that the remaining terms can add. `held` has every row that can still reach the floor.
    """
    size = 0
    for term in range(lists.query_starts[query], lists.query_starts[query + 1]):
        start, end, weight = lists.spans[term, 0], lists.spans[term, 1], lists.weights[term]
        rows, numbers = lists.rows[start:end], lists.pair_numbers[start:end]
        slack = int(_UNREAD_SHARE * floor)
        if unread > slack:
            size += _scatter(rows, numbers, lists.impacts, weight, zero, zero + floor - slack, scores, held[size:])
        elif size * _POSTINGS_PER_LOOKUP > len(rows):
            _scatter(rows, numbers, lists.impacts, weight, zero, 0, scores, held[size:])
        else:
            for row in held[:size]:
                scores[row] += _look_up(rows, numbers, lists.impacts, weight, row)
        unread -= _added(weight, lists.ceilings[term])
        floor = _raised(floor, k, zero, scores, held[:size], spare)
        needed, kept = zero + floor - min(unread, int(_UNREAD_SHARE * floor)), 0
        for row in held[:size]:
            held[kept] = row
            kept += scores[row] >= needed
        size = kept
    for at in range(size):
        spare[at] = (np.int64(zero - scores[held[at]]) << 32) | held[at]
    spare[:size].sort()
    return min(size, k)


@njit(cache=True, nogil=True)
def _scatter(
    rows: Array, numbers: Array, impacts: Array, weight: int, zero: int, cut: int, scores: Array, held: Array
) -> int:
    """Adds one list to the scores, notes the rows that thereby reach `cut`, and returns how many."""
    count = 0
    for at in range(len(rows)):
        row = rows[at]
        old = max(scores[row], zero)
        new = old + _added(weight, impacts[numbers[at]])
        scores[row] = new
        if (old < cut) & (new >= cut):
            held[count] = row
            count += 1
    return count


@njit(cache=True, nogil=True)
def _raised(floor: int, k: int, zero: int, scores: Array, rows: Array, spare: Array) -> int:
    """A partial score can only grow, so the k-th highest is a floor."""
    if len(rows) < k:
        return floor
    above = 0
    for row in rows:
        spare[above] = scores[row] - zero
        above += spare[above] > floor
    if above < k:
        return floor
    # Bisection is not thrown off by the many equal scores that slow a selection algorithm down.
    values = spare[:above]
    high = values.max()
    while high > floor and (above > 2 * k or high - floor > floor >> 6):
        middle = (floor + high + 1) >> 1
        reaching = 0
        for value in values:
            reaching += value >= middle
        if reaching >= k:
            floor, above = middle, reaching
        else:
            high = middle - 1
    return floor
