"""From a reranker's settings to the reranker."""

from typing import Any, cast

from rayrag.config.schema import RerankerConfig
from rayrag.errors import UserError
from rayrag.models.checkpoint import model_settings
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.retrieval.protocols import Reranker


def pin_reranker(config: RerankerConfig) -> Pinned[RerankerConfig]:
    pinned = pin("reranker", config, "max_tokens")
    checkpoint = pinned.checkpoint
    if checkpoint and not _is_monot5(checkpoint.config):
        labels = checkpoint.config.get("id2label", ())
        if not checkpoint.has_head("ForSequenceClassification") or len(labels) != 1:
            raise UserError(f"reranker: {config.model} is neither a cross-encoder with one score nor a MonoT5")
    return pinned


def load_reranker(config: RerankerConfig) -> Reranker:
    if config.plugin:
        return cast(Reranker, load_plugin(config))
    from rayrag.retrieval.cross_encoder import CrossEncoder
    from rayrag.retrieval.monot5 import MonoT5

    return MonoT5(config) if _is_monot5(model_settings(config)) else CrossEncoder(config)


def _is_monot5(settings: dict[str, Any]) -> bool:
    return settings.get("model_type") in ("t5", "mt5") and "Classification" not in str(settings.get("architectures"))
