"""Estimates and differences, as text and as the columns of a CSV file."""

from typing import Any

from rayrag.metrics.intervals import Difference, Estimate

INTERVALS = "Brackets are 95% bootstrap intervals over questions."
BANDS = "Bands are 95% bootstrap intervals over questions."
SIGNIFICANCE = "n.s.: not significant in a paired randomisation test, at p < 0.05."


def percent(estimate: Estimate | None, between: str = " ") -> str:
    if estimate is None:
        return "-"
    return f"{100 * estimate.value:.1f}{between}[{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]"


def points(difference: Difference | None, between: str = " ") -> str:
    if difference is None:
        return "-"
    if not (difference.value or difference.low or difference.high):
        return "equal"
    interval = f"[{100 * difference.low:.1f}, {100 * difference.high:.1f}]"
    return f"{100 * difference.value:+.1f}{'' if difference.is_significant else ' n.s.'}{between}{interval}"


def compared(estimate: Estimate | None, difference: Difference | None) -> str:
    """A value over its difference from a baseline, or else over its own interval."""
    return f"{100 * estimate.value:.1f}\n{points(difference)}" if estimate and difference else percent(estimate, "\n")


def difference_columns(difference: Difference | None) -> dict[str, Any]:
    return dict(zip(("difference", "difference_low", "difference_high", "p"), difference or (), strict=False))
