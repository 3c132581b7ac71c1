"""From a detector's settings to the detector and its policy."""

from dataclasses import dataclass, replace
from typing import Any, cast

from rayrag.config.schema import DetectorConfig
from rayrag.detection.folder import read_record, read_used_texts
from rayrag.detection.labels import llm_label, takes_question
from rayrag.detection.policy import Detector, Policy
from rayrag.detection.view import TextView
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.storage.location import Location


@dataclass(frozen=True)
class PinnedDetector:
    model: Pinned[DetectorConfig]
    policy: Policy
    used_texts: frozenset[str] = frozenset()
    """Hashes of the human texts that it was trained or calibrated on."""

    @property
    def identity(self) -> dict[str, Any]:
        policy = self.policy
        words = policy.view and policy.view.max_words
        decision = {"threshold": policy.threshold, "use_question": policy.use_question, "max_words": words}
        return self.model.identity | decision


def pin_classifier(key: str, config: DetectorConfig) -> Pinned[DetectorConfig]:
    pinned = pin(key, config, "max_tokens")
    if pinned.checkpoint is None:
        return pinned
    label = llm_label(key, pinned.checkpoint, config.llm_label)
    identity = pinned.identity | {"llm_label": label}
    return replace(pinned, config=replace(pinned.config, llm_label=label), identity=identity)


def pin_detector(key: str, config: DetectorConfig) -> PinnedDetector:
    policy = Policy(use_question=takes_question(config.model or ""))
    used: frozenset[str] = frozenset()
    if not config.plugin and (record := read_record(folder := Location.of(config.model or ""))):
        view = TextView(record["max_words"]) if record["max_words"] else None
        policy = Policy(record["threshold"], record["use_question"], view)
        config = replace(config, max_tokens=record["max_tokens"])
        used = read_used_texts(folder)
    stated = {name: getattr(config, name) for name in ("threshold", "use_question")}
    policy = replace(policy, **{name: value for name, value in stated.items() if value is not None})
    return PinnedDetector(pin_classifier(key, config), policy, used)


def load_detector(config: DetectorConfig) -> Detector:
    if config.plugin:
        return cast(Detector, load_plugin(config))
    from rayrag.detection.classifier import ClassifierDetector

    return ClassifierDetector(config)
