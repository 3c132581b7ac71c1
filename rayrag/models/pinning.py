"""A model's settings tied to its exact weights or code."""

from dataclasses import dataclass, replace
from typing import Any

from rayrag.config.schema import ModelConfig
from rayrag.models.checkpoint import Checkpoint, find_checkpoint
from rayrag.models.pickles import check_weights
from rayrag.models.plugins import find_plugin


@dataclass(frozen=True)
class Pinned[C: ModelConfig]:
    config: C
    """Loads the same model on any node."""
    identity: dict[str, Any]
    """What its outputs depend on, besides the input and the hardware's dtype."""
    checkpoint: Checkpoint | None = None


def pin[M: ModelConfig](key: str, config: M, *settings: str) -> Pinned[M]:
    """`settings` names the fields of `config` that change a model's output."""
    if config.plugin:
        plugin, contents = find_plugin(f"{key}.plugin", config.plugin)
        return Pinned(replace(config, plugin=plugin), {"plugin": contents, "options": config.options})
    assert config.model is not None
    checkpoint = find_checkpoint(key, config.model, config.revision)
    if not config.allow_pickle:
        check_weights(key.removesuffix(".base"), checkpoint)
    identity = {"model": checkpoint.name, "revision": checkpoint.revision}
    identity |= {name: getattr(config, name) for name in ("dtype", "options", *settings)}
    return Pinned(replace(config, model=checkpoint.model, revision=checkpoint.revision), identity, checkpoint)
