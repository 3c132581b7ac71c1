"""Against what the authors of Fast-DetectGPT published."""

import json
import lzma

import pytest

from rayrag.config.schema import DetectorConfig
from rayrag.detection.detectors import load_scorer, pin_detector
from rayrag.metrics.detection import ranking_metrics


def read(file):
    return json.loads(lzma.decompress(file.read_bytes()))


def test_their_scores_give_their_aurocs(public_data):
    results = list(map(read, (public_data / "fast-detect-gpt/results").iterdir()))
    assert len(results) == 7
    for result in results:
        human, llm = result["predictions"]["real"], result["predictions"]["samples"]
        auroc = ranking_metrics([False] * len(human) + [True] * len(llm), human + llm)["auroc"]
        assert auroc == pytest.approx(result["metrics"]["roc_auc"], abs=1e-9)


def test_the_openai_detector_gives_their_scores_by_default(public_data):
    rows = read(public_data / "fast-detect-gpt/results/xsum_gpt-4.roberta-base-openai-detector.json.xz")["raw_results"]
    published = {row[side]: row[f"{side}_crit"] for row in rows for side in ("original", "sampled")}
    # Rounding shows most in the middle of the range.
    texts = sorted(published, key=lambda text: abs(published[text] - 0.5))[:12]
    pinned = pin_detector("d", DetectorConfig(model="openai-community/roberta-base-openai-detector"))
    scores = pinned.policy.score(load_scorer(pinned.model.config), texts, [""] * len(texts))
    assert scores == pytest.approx([published[text] for text in texts], abs=0.01)
