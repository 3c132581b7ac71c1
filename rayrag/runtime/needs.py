"""Memory budgets."""

from rayrag.config.schema import GeneratorConfig, ModelConfig, ModelResources, Resources
from rayrag.models.pinning import Pinned
from rayrag.models.size import estimate_size
from rayrag.runtime.hardware import GB
from rayrag.runtime.placement import Need

_CACHED_TOKENS = 24_576
_WORKING_GB = 1.0


def need_of(name: str, pinned: Pinned[ModelConfig], resources: Resources, dtype: str) -> Need:
    stated = resources.models.get(name, ModelResources())
    config = pinned.config
    memory = _WORKING_GB
    if pinned.checkpoint:
        size = estimate_size(pinned.checkpoint.config)
        cache = size.cached_per_token * _CACHED_TOKENS if isinstance(config, GeneratorConfig) else 0
        width = 4 if (dtype if config.dtype == "auto" else config.dtype) == "float32" else 2
        memory += (size.parameters + cache) * width / GB
    return Need(name, stated.memory_gb or memory, stated.replicas, stated.tensor_parallel)
