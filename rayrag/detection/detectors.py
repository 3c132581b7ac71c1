"""From a detector's settings to the detector and its policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from rayrag.config.schema import DetectorConfig
from rayrag.detection.folder import read_record, read_used_texts
from rayrag.detection.labels import llm_label, takes_question
from rayrag.detection.policy import Detector, Policy
from rayrag.errors import UserError
from rayrag.models.checkpoint import find_checkpoint
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import import_plugin
from rayrag.storage.location import Location

# Its authors' threshold for 0.01% FPR, negated like the score. It holds for that pair of models only.
_BINOCULARS = {("tiiuae/falcon-7b-instruct", "tiiuae/falcon-7b"): -0.853643}


@dataclass(frozen=True)
class PinnedDetector:
    config: DetectorConfig
    """As the user gave it, but pinned."""
    model: Pinned[DetectorConfig]
    """What gives the raw scores. A calibrated folder may only refer to it."""
    policy: Policy
    used_texts: frozenset[str] = frozenset()
    """Hashes of the texts that it was trained or calibrated on."""
    record: dict[str, Any] | None = None

    @property
    def identity(self) -> dict[str, Any]:
        policy = self.policy.to_record()
        return self.model.identity | policy | {"shorter": list(map(list, policy["shorter"]))}


def pin_scorer(key: str, config: DetectorConfig) -> Pinned[DetectorConfig]:
    pinned = pin(key, config, "max_tokens")
    if pinned.checkpoint is None:
        return pinned
    if config.kind == "classifier":
        label = llm_label(key, pinned.checkpoint, config.llm_label)
        return Pinned(
            replace(pinned.config, llm_label=label), pinned.identity | {"llm_label": label}, pinned.checkpoint
        )
    config, identity, checkpoints = pinned.config, pinned.identity | {"kind": config.kind}, [pinned.checkpoint]
    if config.reference_model:
        checkpoints.append(other := find_checkpoint(key, config.reference_model, config.reference_revision))
        config = replace(config, reference_model=other.model, reference_revision=other.revision)
        identity |= {"reference_model": other.name, "reference_revision": other.revision}
    for checkpoint in (checkpoint for checkpoint in checkpoints if not checkpoint.is_generator):
        raise UserError(f"{key}: {config.kind} needs a causal language model, and {checkpoint.model} is none")
    return Pinned(config, identity, pinned.checkpoint)


def pin_detector(key: str, config: DetectorConfig) -> PinnedDetector:
    folder = Location.of(config.model or "")
    if not config.plugin and (record := read_record(folder)):
        model = _scorer_of(key, config, folder, record)
        given = replace(config, model=str(folder))
        pinned = PinnedDetector(given, model, Policy.from_record(record), read_used_texts(folder), record)
    else:
        # In bfloat16 a published classifier's scores are up to 0.04 away from those that its authors get.
        is_published = config.kind == "classifier" and config.dtype == "auto" and not config.plugin
        model = pin_scorer(key, replace(config, dtype="float32") if is_published else config)
        pair = (config.model or "").lower(), (config.reference_model or "").lower()
        threshold = (
            0.5 if config.kind == "classifier" else _BINOCULARS.get(pair) if config.kind == "binoculars" else None
        )
        # An inferred label is not written down: it would pass for a stated one if the model were replaced.
        given = replace(model.config, llm_label=config.llm_label)
        pinned = PinnedDetector(given, model, Policy(threshold, takes_question(config.model or "")))
    policy = pinned.policy
    if config.threshold is not None:
        policy = replace(policy, threshold=config.threshold, shorter=(), target_fpr=None, min_words=0)
    if config.use_question is not None:
        policy = replace(policy, use_question=config.use_question)
    return replace(pinned, policy=policy)


def _scorer_of(key: str, config: DetectorConfig, folder: Location, record: dict[str, Any]) -> Pinned[DetectorConfig]:
    if not record["scorer"]:
        return pin_scorer(key, replace(config, max_tokens=record["max_tokens"]))
    settings = DetectorConfig(**record["scorer"]["config"])
    model = pin_scorer(key, settings if config.dtype == "auto" else replace(settings, dtype=config.dtype))
    if model.identity | {"dtype": None} != record["scorer"]["identity"] | {"dtype": None}:
        raise UserError(
            f"{settings.plugin or settings.model} has changed since {folder} was calibrated: calibrate again"
        )
    return model


def load_scorer(config: DetectorConfig) -> Detector:
    if config.plugin:
        plugin = import_plugin(config.plugin)
        return (
            cast(Detector, plugin(**config.options)) if isinstance(plugin, type) else _Function(plugin, config.options)
        )
    if config.kind != "classifier":
        from rayrag.detection.zero_shot import ZeroShotDetector

        return ZeroShotDetector(config)
    from rayrag.detection.classifier import ClassifierDetector

    return ClassifierDetector(config)


@dataclass(frozen=True)
class _Function:
    function: Callable[..., Sequence[float]]
    options: dict[str, Any]

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return list(self.function(texts, *([questions] if questions else []), **self.options))
