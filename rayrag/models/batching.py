"""Batches of similar length, so that little work is spent on padding."""

from collections.abc import Iterator, Sequence

TOKEN_BUDGETS = {"cpu": 1024, "cuda": 16384}


def token_batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Positions, longest first, in batches whose padded size stays within `budget` tokens."""
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
