"""A raw score as a probability, from one Gaussian for each class: equation 4 of the RAD paper."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.errors import StageError


@dataclass(frozen=True)
class Gaussians:
    human_mean: float
    human_deviation: float
    llm_mean: float
    llm_deviation: float

    @classmethod
    def fit(cls, human: Sequence[float], llm: Sequence[float]) -> Gaussians:
        fitted = cls(*(measure(scores) for scores in (human, llm) for measure in (statistics.fmean, statistics.pstdev)))
        if fitted.llm_mean <= fitted.human_mean or not (fitted.human_deviation and fitted.llm_deviation):
            means = f"{fitted.llm_mean:.3g} against {fitted.human_mean:.3g}"
            raise StageError(f"the detector does not score LLM text above human text ({means}): try another model")
        return fitted

    def probability(self, score: float) -> float:
        """Far out, the wider Gaussian wins on both sides. The score is held at the turn, so that this never falls."""
        human_precision, llm_precision = self.human_deviation**-2, self.llm_deviation**-2
        if curvature := human_precision - llm_precision:
            turn = (self.human_mean * human_precision - self.llm_mean * llm_precision) / curvature
            score = max(score, turn) if curvature > 0 else min(score, turn)
        distances = (score - self.human_mean) ** 2 * human_precision - (score - self.llm_mean) ** 2 * llm_precision
        log_odds = distances / 2 + math.log(self.human_deviation / self.llm_deviation)
        return 1 / (1 + math.exp(min(-log_odds, 700)))
