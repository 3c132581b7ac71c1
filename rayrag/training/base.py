"""The model that training starts from."""

from dataclasses import replace

from rayrag.config.loading import flatten
from rayrag.config.schema import DetectorConfig, TrainingConfig
from rayrag.detection.labels import llm_label
from rayrag.errors import UserError
from rayrag.models.pinning import Pinned, pin
from rayrag.storage.manifest import Identity


def pin_base(config: TrainingConfig) -> Pinned[DetectorConfig]:
    """A classifier keeps its label order. A bare encoder gets a new head, with LLM as label 1."""
    pinned = pin("training.base", DetectorConfig(model=config.base, revision=config.revision))
    checkpoint = pinned.checkpoint
    assert checkpoint is not None
    if checkpoint.is_generator:
        raise UserError(f"training.base: {config.base} is a generator; give an encoder such as RoBERTa")
    has_head = checkpoint.has_head("ForSequenceClassification")
    label = llm_label("training", checkpoint, config.llm_label) if has_head else 1
    return replace(pinned, config=replace(pinned.config, llm_label=label))


def training_identity(config: TrainingConfig, base: Pinned[DetectorConfig], seed: int) -> Identity:
    pinned = {"training.base": base.identity["model"], "training.revision": base.identity["revision"]}
    return flatten("training", config) | pinned | {"seed": seed}
