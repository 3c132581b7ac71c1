"""From a dense retriever's settings to its encoder, with the pooling and prefixes that the model was trained with."""

import re
from dataclasses import replace
from typing import Any, cast

import numpy as np

from rayrag.config.schema import RetrieverConfig
from rayrag.errors import StageError, UserError
from rayrag.models.checkpoint import has_modules
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.retrieval.protocols import Encoder
from rayrag.storage.arrays import Array

_SEARCH = "Represent this sentence for searching relevant passages: "
# What these models' cards ask for and their files do not say, by the last part of the name.
_PUBLISHED: dict[str, dict[str, Any]] = {
    r"m?contriever(-msmarco)?": {"pooling": "mean", "normalize": False},
    r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?": {
        "query_prefix": "query: ",
        "passage_prefix": "passage: ",
    },
    r"bge-(small|base|large)-en(-v1\.5)?|mxbai-embed-large-v1": {"query_prefix": _SEARCH},
    r"(msmarco|multi-qa)-.*-(dot-v\d|dot-prod-v\d|tas-b)": {"normalize": False},
}
_SETTINGS = ("pooling", "normalize", "query_prefix", "passage_prefix", "max_tokens")


def pin_encoder(config: RetrieverConfig) -> Pinned[RetrieverConfig]:
    name = (config.model or "").rstrip("/").rpartition("/")[2].lower()
    for published in (settings for pattern, settings in _PUBLISHED.items() if re.fullmatch(pattern, name)):
        config = replace(config, **{key: value for key, value in published.items() if getattr(config, key) is None})
    pinned = pin("retriever", config, *_SETTINGS)
    if pinned.checkpoint and config.options:
        raise UserError("retriever.options is for a plugin")
    if pinned.checkpoint and "AutoModel" in pinned.checkpoint.config.get("auto_map", ()):
        raise UserError(
            f"retriever: {config.model} needs code from the Hub, which rayrag does not run. Wrap it in a plugin"
        )
    if pinned.checkpoint and not config.pooling and not has_modules(pinned.checkpoint):
        raise UserError(
            f"retriever: {config.model} is no sentence-transformers model, so it does not say how to pool. "
            "Set retriever.pooling (mean, cls or lasttoken), and retriever.normalize"
        )
    return pinned


def load_encoder(config: RetrieverConfig) -> Encoder:
    if config.plugin:
        return cast(Encoder, load_plugin(config))
    from rayrag.retrieval.sentence_encoder import SentenceEncoder

    return SentenceEncoder(config)


def as_stored(vectors: Array, count: int) -> Array:
    with np.errstate(over="ignore"):
        stored = np.asarray(vectors).astype(np.float16)
    if stored.ndim != 2 or len(stored) != count or not np.isfinite(stored).all():
        raise StageError(f"the encoder must give {count} vectors whose numbers float16 can hold")
    return stored
