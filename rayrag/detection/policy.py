"""From texts to verdicts: the one scoring path and the one filter policy."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, cast

from rayrag.detection.gaussians import Gaussians
from rayrag.detection.language import is_foreign
from rayrag.detection.view import TextView
from rayrag.detection.windows import Span, windows
from rayrag.errors import StageError
from rayrag.watermark.spec import Z_THRESHOLD

HUMAN, LLM, ABSTAIN = "human", "llm", "abstain"


class Detector(Protocol):
    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        """One score per text; higher means more likely LLM-written."""


@dataclass(frozen=True)
class Chain:
    """A text that carries the watermark is flagged, with its z-score. The classifier decides about the others."""

    watermark: Detector
    classifier: Detector


class Decision(NamedTuple):
    llm_score: float | None
    verdict: str | None
    reason: str = ""
    spans: tuple[Span, ...] = ()
    """The windows that score above the threshold, as positions of characters."""

    @property
    def kept(self) -> bool:
        return self.verdict != LLM


@dataclass(frozen=True)
class Policy:
    threshold: float | None = 0.5
    """None for a score that has no natural threshold and was never calibrated."""
    use_question: bool = False
    view: TextView | None = None
    """None passes the raw text, as the authors of published checkpoints do."""
    gaussians: Gaussians | None = None
    target_fpr: float | None = None
    """What it was calibrated for, if it was. The fields below come from that calibration."""
    set_aside: float = 0
    """The share of the calibration sample that was taken for LLM text."""
    shorter: tuple[tuple[int, float], ...] = ()
    """(words, threshold), ascending: a text with fewer words takes that threshold instead."""
    min_words: int = 0
    window_words: int | None = None
    reach: int = 1
    """The number of windows that calibration covers."""
    english_only: bool = False

    def score(self, detector: Detector | Chain, texts: Sequence[str], questions: Sequence[str]) -> list[float]:
        return [cast(float, decision.llm_score) for decision in self.decide(detector, texts, questions)]

    def decide(self, detector: Detector | Chain, texts: Sequence[str], questions: Sequence[str]) -> list[Decision]:
        """A tie with the threshold is kept, and so is an abstention."""
        if not isinstance(detector, Chain):
            return list(map(self._decision, texts, self._window_scores(detector, texts, questions), strict=True))
        z_scores = detector.watermark.score(texts)
        rest = [at for at, z in enumerate(z_scores) if z <= Z_THRESHOLD]
        others = iter(self.decide(detector.classifier, [texts[at] for at in rest], [questions[at] for at in rest]))
        return [Decision(z, LLM, "watermarked") if z > Z_THRESHOLD else next(others) for z in z_scores]

    def threshold_for(self, words: int) -> float | None:
        return next((threshold for below, threshold in self.shorter if words < below), self.threshold)

    def to_record(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Policy:
        values = {field.name: record[field.name] for field in dataclasses.fields(cls) if field.name in record}
        values["view"] = record["view"] and TextView(**record["view"])
        values["gaussians"] = record["gaussians"] and Gaussians(**record["gaussians"])
        values["shorter"] = tuple(map(tuple, record["shorter"]))
        return cls(**values)

    @property
    def _window(self) -> int | None:
        return self.view.max_words if self.view else self.window_words

    def _window_scores(
        self, detector: Detector, texts: Sequence[str], questions: Sequence[str]
    ) -> list[list[tuple[Span, float]]]:
        spans = [windows(text, self._window) for text in texts]
        seen = [text[start:end] for text, mine in zip(texts, spans, strict=True) for start, end in mine]
        asked = [q for q, mine in zip(questions, spans, strict=True) for _ in mine] if self.use_question else None
        scores = detector.score(list(map(self.view.of, seen)) if self.view else seen, asked) if seen else []
        if len(scores) != len(seen):
            raise StageError(f"a detector gave {len(scores)} scores for {len(seen)} texts")
        if not all(map(math.isfinite, scores := list(map(float, scores)))):
            raise StageError("a detector gave a score that is not a finite number")
        remaining = map(self.gaussians.probability, scores) if self.gaussians else iter(scores)
        return [list(zip(mine, itertools.islice(remaining, len(mine)), strict=True)) for mine in spans]

    def _combined(self, scored: list[tuple[Span, float]]) -> float:
        """The highest window's. Each further window is a further chance of a false alarm, so a text that is longer
        than those of the calibration is cut into stretches of their length, and most of these must be high."""
        if len(scored) == 1:
            return scored[0][1]
        count = math.ceil(len(scored) / self.reach)
        bounds = itertools.pairwise(len(scored) * n // count for n in range(count + 1))
        return statistics.median_low(max(score for _, score in scored[start:end]) for start, end in bounds)

    def _decision(self, text: str, scored: list[tuple[Span, float]]) -> Decision:
        score = self._combined(scored)
        words = len(text.split()) if self.target_fpr else 0
        threshold = self.threshold_for(words)
        if threshold is None:
            return Decision(score, ABSTAIN, "never calibrated: no threshold")
        if words < self.min_words:
            return Decision(score, ABSTAIN, f"under {self.min_words} words")
        # The view undoes letters that were swapped for look-alikes.
        if self.english_only and is_foreign(text) and is_foreign(TextView(words).of(text)):
            return Decision(score, ABSTAIN, "not English")
        spans = tuple(span for span, high in scored if high > threshold) if self._window else ()
        kind = "the threshold" if self.target_fpr else "an uncalibrated threshold"
        if score > threshold:
            return Decision(score, LLM, f"above {kind}", spans)
        return Decision(score, HUMAN, f"not above {kind}", spans)
