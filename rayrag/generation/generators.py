"""From a generator's settings to the generator."""

from typing import cast

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
from rayrag.generation.protocol import Generator
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin


def pin_generator(name: str, config: GeneratorConfig) -> Pinned[GeneratorConfig]:
    key = f"generators.{name}"
    pinned = pin(key, config, "backend", "top_p", "presence_penalty")
    checkpoint = pinned.checkpoint
    if checkpoint and config.backend == "transformers":
        is_causal = checkpoint.has_head("ForCausalLM") or checkpoint.has_head("LMHeadModel")
        if not is_causal and "text_config" not in checkpoint.config:
            raise UserError(f"{key}: {config.model} is not a causal language model")
    return pinned


def load_generator(config: GeneratorConfig) -> Generator:
    if config.plugin:
        return cast(Generator, load_plugin(config))
    from rayrag.generation.transformers_backend import TransformersGenerator

    return TransformersGenerator(config)
