"""The compiled loops that turn text into postings."""

import numpy as np
from numba import njit

from rayrag.storage.arrays import Array

_NEWLINE = 10


@njit(cache=True, nogil=True)
def number_words(text: Array, offsets: Array, word_bytes: Array, never_last: Array) -> tuple[Array, Array, Array]:
    """Rows of UTF-8 to where each row's words start, each word's number, and the distinct words one to a line.

    Words are told apart by a 64-bit hash, as terms are.
    """
    row_starts = np.zeros(len(offsets), np.int64)
    words = np.empty((offsets[-1] - offsets[0]) // 2 + len(offsets), np.uint32)
    spelled = np.empty(offsets[-1] - offsets[0] + len(offsets), np.uint8)
    table = np.zeros((1 << 12, 2), np.uint64)  # open addressing: a hash, and its word's number
    num_words = num_distinct = num_bytes = 0
    for row in range(len(offsets) - 1):
        line = text[offsets[row] : offsets[row + 1]]
        while 2 * (num_distinct + len(line) // 2 + 1) > len(table):
            table = _doubled(table)
        mask = np.uint64(len(table) - 1)
        at = 0
        while at < len(line):
            start = end = at
            running = key = np.uint64(0xCBF29CE484222325)
            while at < len(line):
                byte = word_bytes[line[np.uint64(at)]]
                if not byte:
                    break
                running = (running ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
                at += 1
                if not never_last[byte]:
                    key, end = running, at
            at += 1
            if end == start:
                continue
            slot = (key >> np.uint64(32)) & mask
            while table[slot, 0] != key and table[slot, 0]:
                slot = (slot + np.uint64(1)) & mask
            if not table[slot, 0]:
                table[slot, 0], table[slot, 1] = key, num_distinct
                num_distinct += 1
                for inner in range(start, end):
                    spelled[num_bytes] = word_bytes[line[inner]]
                    num_bytes += 1
                spelled[num_bytes] = _NEWLINE
                num_bytes += 1
            words[num_words] = table[slot, 1]
            num_words += 1
        row_starts[row + 1] = num_words
    return row_starts, words[:num_words], spelled[:num_bytes]


@njit(cache=True, nogil=True)
def _doubled(table: Array) -> Array:
    larger = np.zeros((2 * len(table), 2), np.uint64)
    mask = np.uint64(len(larger) - 1)
    for old in range(len(table)):
        key = table[old, 0]
        if key:
            slot = (key >> np.uint64(32)) & mask
            while larger[slot, 0]:
                slot = (slot + np.uint64(1)) & mask
            larger[slot, 0], larger[slot, 1] = key, table[old, 1]
    return larger


@njit(cache=True, nogil=True)
def count_terms(
    row_starts: Array, words: Array, word_starts: Array, word_terms: Array, num_terms: int
) -> tuple[Array, Array, Array, Array]:
    """Rows of words, each word standing for some terms, to rows of distinct terms: their starts, the terms,
    their counts, and the rows' lengths."""
    size = 0
    for word in words:
        size += word_starts[word + 1] - word_starts[word]
    starts, lengths = np.zeros(len(row_starts), np.int64), np.zeros(len(row_starts) - 1, np.uint32)
    terms, counts = np.empty(size, np.uint32), np.empty(size, np.uint16)
    latest = np.full(num_terms, -1, np.int32)
    filled = 0
    for row in range(len(lengths)):
        first, length = filled, 0
        for word in words[row_starts[row] : row_starts[row + 1]]:
            for at in range(word_starts[word], word_starts[word + 1]):
                term = word_terms[at]
                length += 1
                if latest[term] < first:
                    latest[term], terms[filled], counts[filled] = filled, term, 1
                    filled += 1
                elif counts[latest[term]] < 65535:
                    counts[latest[term]] += 1
        starts[row + 1], lengths[row] = filled, length
    return starts, terms[:filled], counts[:filled], lengths


@njit(cache=True, nogil=True)
def invert(
    starts: Array, terms: Array, counts: Array, length_codes: Array, num_terms: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Rows of terms to postings: offsets, rows, pair numbers, the distinct (count, length code) pairs,
    and each term's (highest count, lowest length code)."""
    offsets = np.zeros(num_terms + 1, np.int64)
    for term in terms:
        offsets[term + 1] += 1
    offsets = np.cumsum(offsets)
    cursor = offsets[:-1].copy()
    rows, pair_numbers = np.empty(len(terms), np.uint32), np.empty(len(terms), np.uint32)
    numbers = np.full(256 * (int(counts.max()) + 1 if len(counts) else 1), -1, np.int32)
    pairs = np.empty((len(numbers), 2), np.uint16)
    bounds = np.zeros((num_terms, 2), np.uint16)
    bounds[:, 1] = 255
    num_pairs = 0
    for row, code in enumerate(length_codes):
        for at in range(starts[row], starts[row + 1]):
            term, count = terms[at], counts[at]
            pair = 256 * np.int64(count) + code
            if numbers[pair] < 0:
                numbers[pair], pairs[num_pairs, 0], pairs[num_pairs, 1] = num_pairs, count, code
                num_pairs += 1
            rows[cursor[term]], pair_numbers[cursor[term]] = row, numbers[pair]
            cursor[term] += 1
            bounds[term, 0], bounds[term, 1] = max(bounds[term, 0], count), min(bounds[term, 1], code)
    return offsets, rows, pair_numbers, pairs[:num_pairs].copy(), bounds
