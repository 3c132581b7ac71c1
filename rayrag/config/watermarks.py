"""The short forms of `watermark`: true, or the file of a saved spec."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rayrag.config.schema import Config, DetectorConfig, WatermarkConfig
from rayrag.errors import UserError

_ARMS: dict[str, dict[str, Any]] = {"watermark": {"watermark": True}, "chain": {"watermark": True, "data": "rad"}}
_SCORERS = ("model", "plugin", "data")


def spell_out_watermarks(tree: dict[str, Any], read: Callable[[str], dict[Any, Any]]) -> None:
    """`read` gives the settings in a YAML file."""

    def spec(key: str, value: Any) -> Any:
        if isinstance(value, str) and value.lower().endswith((".yaml", ".yml")):
            value = read(value).get("watermark")
        if value is True or isinstance(value, dict):
            return {} if value is True else value
        # The value is not repeated, as it may be the key.
        raise UserError(f"{key}.watermark takes true, its settings, or a spec's YAML file. The key goes in a variable")

    for name, generator in _sections(tree.get("generators")):
        value = generator.get("watermark")
        generator["watermark"] = None if value is None or value is False else spec(f"generators.{name}", value)
    for arm in _ARMS:
        if isinstance(tree.get("arms"), list) and arm in tree["arms"] and isinstance(tree.get("detectors"), dict):
            stated = tree["detectors"].setdefault(arm, {})
            if isinstance(stated, dict) and not any(map(stated.get, _SCORERS)):
                tree["detectors"][arm] = _ARMS[arm] | stated
    detectors = [(f"detectors.{name}", detector) for name, detector in _sections(tree.get("detectors"))]
    for key, detector in (*detectors, *_sections({"detector": tree.get("detector")})):
        value = detector.get("watermark")
        values = value if isinstance(value, list) else [] if value is None or value is False else [value]
        detector["watermark"] = [spec(key, value) for value in values]
        if values and not any(map(detector.get, _SCORERS)):
            detector.setdefault("kind", "watermark")


def with_generators_watermarks(config: Config) -> Config:
    """`watermark: true` in an arm's detector stands for the specs of the generators."""
    specs = [generator.own_watermark for generator in config.loop_generators.values() if generator.watermark]

    def filled(detector: DetectorConfig) -> DetectorConfig:
        return replace(detector, watermark=specs) if specs and detector.watermark == [WatermarkConfig()] else detector

    detectors = {name: filled(detector) for name, detector in config.detectors.items()}
    return replace(config, detectors=detectors)


def _sections(parent: Any) -> list[tuple[str, dict[str, Any]]]:
    return [item for item in parent.items() if isinstance(item[1], dict)] if isinstance(parent, dict) else []
