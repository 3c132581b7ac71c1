"""The model that training starts from."""

from dataclasses import replace

from rayrag.config.loading import flatten
from rayrag.config.schema import Config, DetectorConfig, TrainingConfig
from rayrag.detection.detectors import pin_scorer
from rayrag.detection.labels import llm_label
from rayrag.errors import UserError
from rayrag.models.pinning import Pinned, pin
from rayrag.storage.manifest import Identity


def pin_base(config: TrainingConfig, detector: DetectorConfig | None = None) -> Pinned[DetectorConfig]:
    """A classifier keeps its label order. A bare encoder gets a new head, with LLM as label 1.

    A zero-shot `detector` is its own base: training fits only the Gaussians of its score.
    """
    if detector and detector.kind != "classifier":
        return pin_scorer("detector", replace(detector, data=None, training={}))
    pinned = pin(
        "training.base", DetectorConfig(model=config.base, revision=config.revision, allow_pickle=config.allow_pickle)
    )
    checkpoint = pinned.checkpoint
    assert checkpoint is not None
    if checkpoint.is_generator:
        raise UserError(f"training.base: {config.base} is a generator; give an encoder such as RoBERTa")
    has_head = checkpoint.has_head("ForSequenceClassification")
    label = llm_label("training", checkpoint, config.llm_label) if has_head else 1
    return replace(pinned, config=replace(pinned.config, llm_label=label))


def training_identity(training: TrainingConfig, base: Pinned[DetectorConfig], config: Config) -> Identity:
    pinned = {"training.base": base.identity["model"], "training.revision": base.identity["revision"]}
    if config.calibration.unit == "documents":
        raise UserError("training calibrates on passages. For whole documents, run `rayrag calibrate` afterwards")
    if base.config.kind != "classifier":
        pinned |= flatten("detector", base.identity)
    calibration = {
        f"calibration.{key}": getattr(config.calibration, key) for key in ("min_words", "set_aside", "window_words")
    }
    settings = {key: value for key, value in flatten("training", training).items() if key != "training.allow_pickle"}
    return settings | pinned | calibration | {"seed": config.seed}
