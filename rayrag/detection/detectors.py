"""From a detector's settings to the detector and its policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from rayrag.config.schema import DetectorConfig, WatermarkConfig
from rayrag.detection.folder import read_record, read_used_texts
from rayrag.detection.labels import llm_label, takes_question
from rayrag.detection.policy import Chain, Detector, Policy
from rayrag.errors import UserError
from rayrag.models.checkpoint import find_checkpoint
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import import_plugin
from rayrag.storage.location import Location
from rayrag.watermark.spec import Z_THRESHOLD, identity_of, pin_watermark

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
    watermark: Pinned[DetectorConfig] | None = None
    """The first step of a chain."""

    @property
    def identity(self) -> dict[str, Any]:
        policy = self.policy.to_record()
        if not policy["english_only"]:  # so that runs stored without this field still resume
            del policy["english_only"]
        first_step = self.watermark.identity if self.watermark else {}
        return self.model.identity | first_step | policy | {"shorter": list(map(list, policy["shorter"]))}

    def for_workers(self) -> PinnedDetector:
        """Without what scoring does not need: the hashes of its texts can be many."""
        return replace(self, used_texts=frozenset(), record=None)

    def steps(self, name: str) -> dict[str, Pinned[DetectorConfig]]:
        return steps_of(name, self.model, self.watermark)

    def joined(self, name: str, start: Callable[[str, Pinned[DetectorConfig]], Detector]) -> Detector | Chain:
        """`start` gives the scorer of each step."""
        return join_steps(self.steps(name), start)


def steps_of(
    name: str, model: Pinned[DetectorConfig], watermark: Pinned[DetectorConfig] | None
) -> dict[str, Pinned[DetectorConfig]]:
    """The scorers of a detector, by the names under which they are placed."""
    return ({f"{name}+watermark": watermark} if watermark else {}) | {name: model}


def join_steps(
    steps: dict[str, Pinned[DetectorConfig]], start: Callable[[str, Pinned[DetectorConfig]], Detector]
) -> Detector | Chain:
    first, *rest = (start(name, model) for name, model in steps.items())
    return Chain(first, *rest) if rest else first


def pin_watermark_test(key: str, specs: Sequence[WatermarkConfig]) -> Pinned[DetectorConfig]:
    pinned = [pin_watermark(f"{key}.watermark", spec) for spec in specs]
    return Pinned(DetectorConfig(kind="watermark", watermark=pinned), {"watermark": list(map(identity_of, pinned))})


def pin_scorer(key: str, config: DetectorConfig) -> Pinned[DetectorConfig]:
    if config.kind == "watermark":
        return pin_watermark_test(key, config.watermark)
    config = replace(config, watermark=[], filter=None)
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


def pin_detector(key: str, config: DetectorConfig, to_calibrate: bool = False) -> PinnedDetector:
    folder = Location.of(config.model or "")
    if config.kind == "watermark":
        model = pin_scorer(key, config)
        pinned = PinnedDetector(replace(config, watermark=model.config.watermark), model, Policy(Z_THRESHOLD))
    elif not config.plugin and (record := read_record(folder)):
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
        given = replace(model.config, llm_label=config.llm_label, watermark=config.watermark, filter=config.filter)
        pinned = PinnedDetector(given, model, Policy(threshold, takes_question(config.model or "")))
    policy = pinned.policy
    if config.threshold is not None:
        policy = replace(
            policy, threshold=config.threshold, shorter=(), target_fpr=None, min_words=0, english_only=False
        )
    if config.use_question is not None:
        policy = replace(policy, use_question=config.use_question)
    pinned = replace(pinned, policy=policy)
    return pinned if config.kind == "watermark" else _chained(key, pinned, to_calibrate)


def _chained(key: str, pinned: PinnedDetector, to_calibrate: bool) -> PinnedDetector:
    stored = _specs(pinned.record or {})
    if not (specs := pinned.config.watermark or stored):
        return pinned
    if pinned.model.config.kind != "classifier" and not pinned.policy.gaussians:
        raise UserError(f"{key}: a chain's second step must give a probability. Fit it first, with `rayrag train`")
    watermark = pin_watermark_test(key, specs)
    is_other = watermark.identity["watermark"] != list(map(identity_of, stored))
    if is_other and pinned.policy.target_fpr and not to_calibrate:
        raise UserError(
            f"{key}: {pinned.config.model} was calibrated without this watermark, so its FPR would not hold for the "
            f"chain. Run: rayrag calibrate SOURCE --detector {pinned.config.model} detector.watermark=SPEC --out NEW"
        )
    return replace(pinned, watermark=watermark)


def _specs(settings: dict[str, Any]) -> list[WatermarkConfig]:
    return [WatermarkConfig(**spec) for spec in settings.get("watermark", ())]


def _scorer_of(key: str, config: DetectorConfig, folder: Location, record: dict[str, Any]) -> Pinned[DetectorConfig]:
    if not record["scorer"]:
        return pin_scorer(key, replace(config, max_tokens=record["max_tokens"]))
    settings = replace(DetectorConfig(**record["scorer"]["config"]), watermark=_specs(record["scorer"]["config"]))
    settings = replace(settings, allow_pickle=config.allow_pickle)  # the user's word, and not the folder's
    model = pin_scorer(key, settings if config.dtype == "auto" else replace(settings, dtype=config.dtype))
    if model.identity | {"dtype": None} != record["scorer"]["identity"] | {"dtype": None}:
        raise UserError(
            f"{settings.plugin or settings.model or 'the watermark'} has changed since {folder} was calibrated: "
            "calibrate again"
        )
    return model


def load_scorer(config: DetectorConfig) -> Detector:
    if config.plugin:
        plugin = import_plugin(config.plugin)
        return (
            cast(Detector, plugin(**config.options)) if isinstance(plugin, type) else _Function(plugin, config.options)
        )
    if config.kind == "watermark":
        from rayrag.watermark.detector import WatermarkDetector

        return WatermarkDetector(config.watermark)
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
