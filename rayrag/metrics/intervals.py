"""Confidence intervals by the bootstrap."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 1000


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
