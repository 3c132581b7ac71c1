"""From a generator's settings to the generator."""

from dataclasses import replace
from typing import cast

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
from rayrag.generation.protocol import Generator
from rayrag.hashing import fingerprint
from rayrag.models.checkpoint import model_settings
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.watermark.spec import identity_of, pin_watermark


def pin_generator(name: str, config: GeneratorConfig) -> Pinned[GeneratorConfig]:
    key = f"generators.{name}"
    settings = ("backend", "top_p", "presence_penalty")
    if config.uses("openai"):
        # A stated revision vouches for the model, so that its server may move.
        fields = ("model", "revision" if config.revision else "base_url", "options", *settings)
        return Pinned(config, {field: getattr(config, field) for field in fields})
    pinned = pin(key, config, *settings)
    checkpoint = pinned.checkpoint
    if checkpoint and checkpoint.is_seq2seq:
        if config.uses("vllm") or config.watermark:
            raise UserError(f"{key}: a seq2seq model runs on backend=transformers, and without a watermark")
    elif checkpoint and config.uses("transformers") and not checkpoint.is_generator:
        raise UserError(f"{key}: {config.model} is neither a causal language model nor a seq2seq one")
    if not (checkpoint and config.watermark):
        return pinned
    spec = pin_watermark(f"{key}.watermark", pinned.config.own_watermark)
    if spec.vocab_size != checkpoint.vocab_size:
        raise UserError(f"{key}.watermark is for the tokenizer of {spec.tokenizer}, which is not {config.model}'s")
    return replace(pinned, config=replace(pinned.config, watermark=spec))


def watermark_of(pinned: GeneratorConfig) -> str:
    """For Request.watermark. It is no part of the generator's identity, as only some requests carry it."""
    return fingerprint(identity_of(pinned.watermark)) if pinned.watermark else ""


def load_generator(config: GeneratorConfig, gpus: int = 1, gpu_share: float = 0.9, concurrency: int = 1) -> Generator:
    if config.plugin:
        return cast(Generator, load_plugin(config))
    if config.uses("openai"):
        from rayrag.generation.endpoint_backend import EndpointGenerator

        return EndpointGenerator(config, concurrency)
    if config.uses("vllm"):
        from rayrag.generation.vllm_backend import VllmGenerator

        return VllmGenerator(config, gpus, gpu_share)
    if model_settings(config).get("is_encoder_decoder"):
        from rayrag.generation.seq2seq_backend import Seq2SeqGenerator

        return Seq2SeqGenerator(config)
    from rayrag.generation.transformers_backend import TransformersGenerator

    return TransformersGenerator(config)
