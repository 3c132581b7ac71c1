"""Confidence intervals by the bootstrap, and paired tests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 1000


class Ratio(NamedTuple):
    """One number of each for every unit, such as a question."""

    numerators: np.ndarray
    denominators: np.ndarray


class Difference(NamedTuple):
    value: float
    low: float
    high: float
    p: float

    @property
    def is_significant(self) -> bool:
        return self.p < 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    n: int


def bootstrap_ratio(numerators: ArrayLike, denominators: ArrayLike) -> Estimate | None:
    """sum / sum with a 95% percentile interval. Whole units (questions) are resampled, as their rows are
    not independent. A unit with a denominator of 0 has no say; None if that leaves no unit."""
    top, bottom = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
    top, bottom = top[bottom > 0], bottom[bottom > 0]
    if not len(top):
        return None
    draws = np.random.default_rng(0).integers(len(top), size=(_RESAMPLES, len(top)), dtype=np.int32)
    low, high = np.quantile(top[draws].sum(axis=1) / bottom[draws].sum(axis=1), [0.025, 0.975])
    return Estimate(float(top.sum() / bottom.sum()), float(low), float(high), len(top))


def paired_difference(one: Ratio, other: Ratio) -> Difference | None:
    """One less the other, over the same units. `p` is that of a two-sided randomisation test, which swaps the sides of
    units at random. It holds with few units too, where the bootstrap's interval is too narrow."""
    if not (one.denominators.any() and other.denominators.any()):
        return None
    count, random = len(one.numerators), np.random.default_rng(0)
    columns = np.column_stack([*one, *other]).astype(float)

    def difference(sums: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(sums[..., 0] / sums[..., 1] - sums[..., 2] / sums[..., 3])

    value = float(difference(columns.sum(axis=0)))
    weights = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    low, high = np.nanquantile(difference(weights @ columns), [0.025, 0.975])
    swaps = random.integers(2, size=(2 * _RESAMPLES, count), dtype=np.int8)
    by_chance = difference(columns.sum(axis=0) + swaps @ (np.roll(columns, 2, axis=1) - columns))
    as_large = np.count_nonzero(~(np.abs(by_chance) < abs(value) - 1e-12))
    return Difference(value, float(low), float(high), (as_large + 1) / (len(swaps) + 1))
