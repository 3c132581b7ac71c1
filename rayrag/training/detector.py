"""From examples to a detector folder: fit, set the thresholds, evaluate."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rayrag.config.schema import Config, DetectorConfig
from rayrag.corpus.labelled import Labelled
from rayrag.detection.assessment import assess, scored_table
from rayrag.detection.calibration import Sample, calibrate
from rayrag.detection.detectors import join_steps, pin_scorer, steps_of
from rayrag.detection.folder import DETECTOR, copy_checkpoint, llm_quantiles, read_record, text_hash, write_record
from rayrag.detection.gaussians import Gaussians
from rayrag.detection.ngrams import NGRAMS, fit_ngrams
from rayrag.detection.policy import Chain, Detector, Policy
from rayrag.models.pinning import Pinned
from rayrag.runtime.pool import ModelPool
from rayrag.storage.arrays import write_array
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity, begin, write_manifest
from rayrag.training.examples import Example
from rayrag.training.job import FineTuning
from rayrag.training.recipe import Batch, Recipe, Splits, count_documents

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer:
    name: str
    recipe: Recipe
    base: Pinned[DetectorConfig]
    pool: ModelPool
    config: Config
    folder: Location
    watermark: Pinned[DetectorConfig] | None = None
    """Makes it a chain, whose thresholds count what the watermark flags."""
    twin: Location | None = None
    """A finished detector of the same training, whose weights need not be learnt again."""

    def train(self, splits: Splits, identity: Identity, origin: dict[str, str], sources: Sequence[str] = ()) -> None:
        """`origin` goes on the model card. `sources` are the texts that the examples were cut from."""
        started = time.monotonic()
        settings, folder = self.recipe.config, self.folder
        begin(folder, DETECTOR, identity, "training", NGRAMS)
        stored, seen = zip(*self.recipe.batches(splits), strict=True)
        used = [example for batch in stored for example in batch]
        policy = Policy(use_question=settings.use_question, view=self.recipe.view)
        is_classifier = self.base.config.kind == "classifier"
        model = self.base
        if is_classifier:
            losses = self._fine_tune(list(seen), len(splits.positives))
            trained = DetectorConfig(model=str(folder), max_tokens=settings.max_tokens)
            model = pin_scorer(f"detectors.{self.name}", trained)
        else:
            scorer, losses = self.pool.detector(self.name, model), []
            sides = [list(dict.fromkeys(e for e in used if e.is_llm == is_llm)) for is_llm in (False, True)]
            policy = replace(policy, gaussians=Gaussians.fit(*(_scores(policy, scorer, side) for side in sides)))
        detector = join_steps(steps_of(self.name, model, self.watermark), self.pool.detector)
        llm_scores = _scores(policy, detector, [e for e in splits.test if e.is_llm and not e.near_copy])
        facts = None
        if settings.target_fpr:
            log.info(
                "train %s: setting thresholds on %s held-out human texts", self.name, f"{len(splits.calibration):,}"
            )
            human = [Sample(example.text, example.question) for example in splits.calibration]
            policy, facts = calibrate(policy, detector, human, settings.target_fpr, self.config.calibration, llm_scores)
            facts |= {"unit": "passages", "documents": count_documents(splits.calibration)}
            used += splits.calibration
        made = {
            "model": f"{self.base.identity['model']}, as a {self.base.config.kind} detector",
            "recipe": f"{settings.recipe}, on {len(splits.positives):,} LLM texts",
        }
        record = {
            "max_tokens": settings.max_tokens,
            "origin": origin | made,
            "calibration": facts,
            "evaluation": _evaluate(policy, detector, splits.test),
            "llm_scores": llm_quantiles(llm_scores),
            "losses": losses,
        }
        hashes = set(map(text_hash, {*sources, *(example.text for example in used)}))
        write_record(folder, policy, None if is_classifier else self.base, self.watermark, record, hashes)
        rows = {part: len(examples) for part, examples in splits._asdict().items()}
        seconds = {"train": round(time.monotonic() - started, 1)}
        write_manifest(folder, DETECTOR, identity, finished=True, rows=rows, seconds=seconds)
        (folder / "training").delete()

    def _fine_tune(self, batches: list[Batch], positives: int) -> list[float]:
        """Leaves the checkpoint in the folder, and gives each step's loss."""
        if self.twin and (record := read_record(self.twin)):
            copy_checkpoint(self.twin, self.folder)
            return list(record["losses"])
        settings, base, resources = self.recipe.config, self.base.config, self.config.resources
        if not (self.folder / "training/losses.json").is_file():
            log.info("train %s: %d steps on %s LLM passages", self.name, len(batches), f"{positives:,}")
            # This imports torch, which a resumed run may not need.
            from rayrag.training.launch import launch

            in_bfloat16 = (self.pool.dtype if settings.dtype == "auto" else settings.dtype) == "bfloat16"
            base, seed = replace(base, dtype="float32"), self.recipe.seed
            job = FineTuning(settings, base, batches, seed, in_bfloat16, resources.checkpoint_seconds, self.folder)
            self.pool.release_gpus()
            launch(self.name, job, resources)
        if self.recipe.view and settings.ngram_weight:
            seen = [example for batch in batches for example in batch]
            model = fit_ngrams([e.text for e in seen], [e.is_llm for e in seen], settings.ngram_weight)
            write_array(self.folder / NGRAMS, model)
        return list((self.folder / "training/losses.json").read_json())


def _scores(policy: Policy, detector: Detector | Chain, examples: Sequence[Example]) -> list[float]:
    return policy.score(detector, [e.text for e in examples], [e.question for e in examples])


def _evaluate(policy: Policy, detector: Detector | Chain, test: list[Example]) -> dict[str, Any] | None:
    if not test:
        return None
    texts = [Labelled("", e.text, e.is_llm, e.question, e.document, {"mode": e.mode}) for e in test]
    decisions = policy.decide(detector, [e.text for e in test], [e.question for e in test])
    rewrites = [example.near_copy for example in test if example.mode in ("dr", "qcr")]
    figures = assess(scored_table(texts, decisions), ["mode"] if any(e.mode for e in test) else [])
    return figures | {"rewrites": len(rewrites), "near_copies": sum(rewrites)}
