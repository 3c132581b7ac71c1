"""From a reranker's settings to the reranker."""

from typing import cast

from rayrag.config.schema import RerankerConfig
from rayrag.errors import UserError
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.retrieval.protocols import Reranker


def pin_reranker(config: RerankerConfig) -> Pinned[RerankerConfig]:
    pinned = pin("reranker", config, "max_tokens")
    if (checkpoint := pinned.checkpoint) and not (
        checkpoint.has_head("ForSequenceClassification") and len(checkpoint.config.get("id2label", ())) == 1
    ):
        raise UserError(f"reranker: {config.model} is not a cross-encoder with one relevance score")
    return pinned


def load_reranker(config: RerankerConfig) -> Reranker:
    if config.plugin:
        return cast(Reranker, load_plugin(config))
    from rayrag.retrieval.cross_encoder import CrossEncoder

    return CrossEncoder(config)
