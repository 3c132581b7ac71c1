"""From a generator's settings to the generator."""

from typing import cast

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
from rayrag.generation.protocol import Generator
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin


def pin_generator(name: str, config: GeneratorConfig) -> Pinned[GeneratorConfig]:
    key = f"generators.{name}"
    settings = ("backend", "top_p", "presence_penalty")
    if config.uses("openai"):
        # A stated revision vouches for the model, so that its server may move.
        fields = ("model", "revision" if config.revision else "base_url", "options", *settings)
        return Pinned(config, {field: getattr(config, field) for field in fields})
    pinned = pin(key, config, *settings)
    checkpoint = pinned.checkpoint
    if checkpoint and config.uses("transformers") and not checkpoint.is_generator:
        raise UserError(f"{key}: {config.model} is not a causal language model")
    return pinned


def load_generator(config: GeneratorConfig, gpus: int = 1, gpu_share: float = 0.9, concurrency: int = 1) -> Generator:
    if config.plugin:
        return cast(Generator, load_plugin(config))
    if config.uses("openai"):
        from rayrag.generation.endpoint_backend import EndpointGenerator

        return EndpointGenerator(config, concurrency)
    if config.uses("vllm"):
        from rayrag.generation.vllm_backend import VllmGenerator

        return VllmGenerator(config, gpus, gpu_share)
    from rayrag.generation.transformers_backend import TransformersGenerator

    return TransformersGenerator(config)
