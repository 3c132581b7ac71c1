"""Thresholds with a stated false-positive rate, by split conformal prediction within bands of length."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rayrag.config.schema import CalibrationConfig
from rayrag.detection.contamination import suspected_llm_text
from rayrag.detection.language import is_foreign
from rayrag.detection.policy import Chain, Detector, Policy
from rayrag.detection.windows import excerpt
from rayrag.errors import UserError
from rayrag.hashing import random_stream
from rayrag.watermark.spec import Z_THRESHOLD

RAW_WINDOW_WORDS = 300  # what 512 tokens hold of ordinary English, with room to spare
_MOSTLY = 0.9
_SHORT_EDGES = (30, 50, 80)
_LONG_EDGES_IN_WINDOWS = (1, 3, 10, 30)
_FALSE_ALARMS_PER_BAND = 5  # a band with too few texts is filled up until it expects this many
_IN_A_RUN = "Bring more documents, or raise synthesis.calibration_passages, synthesis.held_out or training.target_fpr"


class Sample(NamedTuple):
    text: str
    question: str = ""

    @property
    def words(self) -> int:
        return len(self.text.split())


def require_sample(size: int, fpr: float, advice: str = _IN_A_RUN) -> None:
    if size < _least(fpr):
        raise UserError(
            f"a target FPR of {fpr:g} needs {_least(fpr)} held-out human texts, and there are {size}. {advice}"
        )


def conformal_threshold(human_scores: Sequence[float], fpr: float) -> float:
    """A new human text from the same source scores above this with probability `fpr` at most."""
    require_sample(len(human_scores), fpr)
    return sorted(human_scores)[math.ceil((len(human_scores) + 1) * (1 - Fraction(str(fpr)))) - 1]


def calibrate(
    policy: Policy,
    detector: Detector | Chain,
    human: Sequence[Sample],
    fpr: float,
    config: CalibrationConfig,
    llm_scores: Sequence[float] = (),
) -> tuple[Policy, dict[str, Any]]:
    """The calibrated policy, and the facts of its calibration. `llm_scores` are those of known LLM text."""
    long_enough = [sample for sample in human if sample.words >= config.min_words]
    require_sample(len(long_enough), fpr)
    window = policy.view.max_words if policy.view else config.window_words or RAW_WINDOW_WORDS
    longest = _edges(long_enough, window, fpr, config)[-1]
    reach = np.quantile([math.ceil(s.words / window) for s in long_enough if s.words >= longest], 0.9, method="lower")
    policy = replace(policy, target_fpr=fpr, min_words=config.min_words, window_words=window, reach=int(reach))

    def scores_of(samples: Sequence[Sample]) -> list[float]:
        return policy.score(detector, [s.text for s in samples], [s.question for s in samples])

    scores = scores_of(long_enough)
    suspects = suspected_llm_text(scores, llm_scores, fpr)
    set_aside = suspects if config.set_aside and len(scores) - len(suspects) >= _least(fpr) else set()
    scored = [pair for at, pair in enumerate(zip(long_enough, scores, strict=True)) if at not in set_aside]
    samples = [sample for sample, _ in scored]
    bands = []
    for low, high in itertools.pairwise([*_edges(samples, window, fpr, config), math.inf]):
        whole = [score for sample, score in scored if low <= sample.words < high]
        wanted = 0 if len(whole) >= _least(fpr) else math.ceil(_FALSE_ALARMS_PER_BAND / fpr) - len(whole)
        cut = _cut_to(samples, low, high, wanted)
        threshold = conformal_threshold([*whole, *scores_of(cut)], fpr)
        if cut:  # excerpts may score lower than whole texts, and must not outvote them
            threshold = max([threshold, *whole])
        if isinstance(detector, Chain) and threshold > Z_THRESHOLD:
            raise UserError(f"more than {fpr:.1%} of these texts carry the watermark, so no threshold holds that FPR")
        bands.append({"from_words": low, "threshold": threshold, "whole_texts": len(whole), "cut_texts": len(cut)})
    shorter = tuple((int(above["from_words"]), band["threshold"]) for band, above in itertools.pairwise(bands))
    facts = {
        "texts": len(human),
        "too_short": len(human) - len(long_enough),
        "suspected_llm": len(suspects),
        "set_aside": len(set_aside),
        "bands": bands,
    }
    english_only = sum(not is_foreign(sample.text) for sample in samples) >= _MOSTLY * len(samples)
    policy = replace(policy, set_aside=len(set_aside) / len(scores), english_only=english_only)
    return replace(policy, threshold=bands[-1]["threshold"], shorter=shorter), facts


def _least(fpr: float) -> int:
    return math.ceil(1 / Fraction(str(fpr))) - 1


def _edges(samples: Sequence[Sample], window: int, fpr: float, config: CalibrationConfig) -> list[int]:
    """Where the bands start. The last is open, and takes in the longer texts that are too few for a band."""
    lengths = np.array([sample.words for sample in samples])
    edges = sorted(
        {*(edge for edge in _SHORT_EDGES if edge < window), *(n * window + 1 for n in _LONG_EDGES_IN_WINDOWS)}
    )
    return [config.min_words, *(e for e in edges if e > config.min_words and (lengths >= e).sum() >= 2 * _least(fpr))]


def _cut_to(samples: Sequence[Sample], low: float, high: float, count: int) -> list[Sample]:
    """Stand-ins for a length that the sample has little of: at most one excerpt of each longer text."""
    stream = random_stream("calibration", low)
    longer = [sample for sample in samples if sample.words >= high]
    chosen = stream.sample(longer, min(count, len(longer)))
    return [s._replace(text=excerpt(s.text, stream.randrange(int(low), int(high)), stream)) for s in chosen]
