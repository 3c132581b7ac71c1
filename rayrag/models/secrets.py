"""The environment variables that a model needs in another process."""

import os

from rayrag.config.schema import DetectorConfig, GeneratorConfig, ModelConfig


def secrets_of(*models: ModelConfig) -> dict[str, str]:
    """They travel in memory only: a runtime environment would show in Ray's dashboard."""
    names: list[str | None] = []
    for model in models:
        if isinstance(model, GeneratorConfig) and model.uses("openai"):
            names.append(model.api_key_env)
            continue
        names.append("HF_TOKEN")
        if isinstance(model, GeneratorConfig) and model.watermark:
            names.append(model.watermark.key_env)
        if isinstance(model, DetectorConfig):
            names += [spec.key_env for spec in model.watermark]
    return {name: os.environ[name] for name in names if name and name in os.environ}
