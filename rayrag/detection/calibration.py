"""A threshold with a stated false-positive rate, by split conformal prediction."""

import math
from collections.abc import Sequence
from fractions import Fraction

from rayrag.errors import UserError


def require_sample(size: int, fpr: float) -> None:
    if _rank(size, fpr) > size:
        raise UserError(
            f"a target FPR of {fpr:g} needs {math.ceil(1 / fpr) - 1} held-out human texts, and there are {size}. "
            "Bring more documents, or raise synthesis.calibration_passages, synthesis.held_out or training.target_fpr"
        )


def conformal_threshold(human_scores: Sequence[float], fpr: float) -> float:
    """A new human text from the same source scores above this with probability `fpr` at most."""
    require_sample(len(human_scores), fpr)
    return sorted(human_scores)[_rank(len(human_scores), fpr) - 1]


def _rank(size: int, fpr: float) -> int:
    return math.ceil((size + 1) * (1 - Fraction(str(fpr))))
