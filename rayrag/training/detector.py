"""From examples to a detector folder: fine-tune, set the threshold, evaluate."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rayrag.config.schema import DetectorConfig, Resources
from rayrag.detection.calibration import conformal_threshold
from rayrag.detection.detectors import pin_classifier
from rayrag.detection.folder import DETECTOR, write_record
from rayrag.detection.form_baseline import form_scores
from rayrag.detection.policy import Detector, Policy
from rayrag.metrics.detection import decision_metrics, ranking_metrics
from rayrag.models.pinning import Pinned
from rayrag.runtime.pool import ModelPool
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity, begin, write_manifest
from rayrag.training.examples import Example
from rayrag.training.job import FineTuning
from rayrag.training.recipe import Recipe, Splits

log = logging.getLogger(__name__)


def train_detector(
    name: str,
    recipe: Recipe,
    splits: Splits,
    base: Pinned[DetectorConfig],
    pool: ModelPool,
    resources: Resources,
    folder: Location,
    identity: Identity,
) -> None:
    started = time.monotonic()
    config = recipe.config
    begin(folder, DETECTOR, identity, "training")
    stored, seen = zip(*recipe.batches(splits), strict=True)
    losses = folder / "training/losses.json"
    if not losses.is_file():
        log.info("train %s: %d steps on %s LLM passages", name, len(seen), f"{len(splits.positives):,}")
        # This imports torch, which a resumed run may not need.
        from rayrag.training.launch import launch

        assert base.config.llm_label is not None
        in_bfloat16 = (pool.dtype if config.dtype == "auto" else config.dtype) == "bfloat16"
        job = FineTuning(
            config,
            replace(base.config, dtype="float32"),
            base.config.llm_label,
            list(seen),
            recipe.seed,
            in_bfloat16,
            resources.checkpoint_seconds,
            folder,
        )
        pool.release_gpus()
        launch(name, job, resources)

    trained = DetectorConfig(model=str(folder), max_tokens=config.max_tokens)
    detector = pool.detector(name, pin_classifier(f"detectors.{name}", trained))
    policy = Policy(use_question=config.use_question, view=recipe.view)
    calibration = splits.calibration if config.target_fpr else []
    if config.target_fpr:
        log.info("train %s: setting the threshold on %s held-out human texts", name, f"{len(calibration):,}")
        threshold = conformal_threshold(_scores(policy, detector, calibration), config.target_fpr)
        policy = replace(policy, threshold=threshold)

    trained_on = [example for batch in stored for example in batch]
    evaluation = _evaluate(policy, detector, splits.test, trained_on, [e for batch in seen for e in batch])
    record = {
        "threshold": policy.threshold,
        "target_fpr": config.target_fpr,
        "use_question": config.use_question,
        "max_words": recipe.view and recipe.view.max_words,
        "max_tokens": config.max_tokens,
        "calibration_texts": len(calibration),
        "evaluation": evaluation,
        "losses": losses.read_json(),
    }
    write_record(folder, record, (e.text for e in (*trained_on, *calibration) if not e.is_llm))
    rows = {part: len(examples) for part, examples in splits._asdict().items()}
    seconds = {"train": round(time.monotonic() - started, 1)}
    write_manifest(folder, DETECTOR, identity, finished=True, rows=rows, seconds=seconds)
    (folder / "training").delete()


def _scores(policy: Policy, detector: Detector, examples: Sequence[Example]) -> list[float]:
    return policy.score(detector, [e.text for e in examples], [e.question for e in examples])


def _evaluate(
    policy: Policy, detector: Detector, test: list[Example], stored: list[Example], seen: list[Example]
) -> dict[str, Any]:
    is_llm = [example.is_llm for example in test]
    evaluation: dict[str, Any] = {"human_texts": is_llm.count(False), "llm_texts": is_llm.count(True)}
    scores = _scores(policy, detector, test)
    evaluation |= ranking_metrics(is_llm, scores) | decision_metrics(is_llm, [s > policy.threshold for s in scores])
    raw = [example.text for example in test]
    views = {"raw": (stored, raw), "seen": (seen, list(map(policy.view.of, raw)) if policy.view else raw)}
    for form, (train, texts) in views.items():
        baseline = form_scores([e.text for e in train], [e.is_llm for e in train], texts) if test else []
        evaluation[f"form_only_auroc_{form}"] = ranking_metrics(is_llm, baseline)["auroc"]
    return evaluation
