"""From texts to verdicts: the one scoring path and the one filter policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from rayrag.detection.view import TextView
from rayrag.errors import StageError

HUMAN, LLM = "human", "llm"


class Detector(Protocol):
    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        """One score per text; higher means more likely LLM-written."""


class Decision(NamedTuple):
    llm_score: float | None
    verdict: str | None

    @property
    def kept(self) -> bool:
        return self.verdict != LLM


@dataclass(frozen=True)
class Policy:
    threshold: float = 0.5
    use_question: bool = False
    view: TextView | None = None
    """None passes the raw text, as the authors of published checkpoints do."""

    def score(self, detector: Detector, texts: Sequence[str], questions: Sequence[str]) -> list[float]:
        seen = [self.view.of(text) for text in texts] if self.view else texts
        scores = detector.score(seen, questions if self.use_question else None)
        if not all(map(math.isfinite, scores)):
            raise StageError("a detector gave a score that is not a finite number")
        return scores

    def decide(self, detector: Detector, texts: Sequence[str], questions: Sequence[str]) -> list[Decision]:
        """A tie with the threshold is kept."""
        scores = self.score(detector, texts, questions)
        return [Decision(score, LLM if score > self.threshold else HUMAN) for score in scores]
