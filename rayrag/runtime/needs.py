"""Memory budgets, and the check that a cluster can meet them."""

from collections.abc import Mapping, Sequence

from rayrag.config.schema import DetectorConfig, GeneratorConfig, ModelConfig, Resources
from rayrag.models.pinning import Pinned
from rayrag.models.size import Size, estimate_size
from rayrag.runtime.hardware import GB, Node
from rayrag.runtime.placement import Need

_CACHED_TOKENS = 32_768
_WORKING_GB = 1.25  # activations, and on a GPU the process's CUDA context
_LOGITS_GB = 1.5
_VLLM_WORKING_GB = 2.5
_CACHE_PER_PARAMETER = 8e-6  # that of Llama 3.1 8B, for a model whose config is not at hand


def common_dtype(nodes: Sequence[Node]) -> str:
    """One dtype for all replicas, as it is part of every stored output's key."""
    with_gpus = [node for node in nodes if node.gpus]
    dtypes = {node.dtype for node in with_gpus or nodes if node.gpus or node.cpus}
    return dtypes.pop() if len(dtypes) == 1 else "float16" if with_gpus else "float32"


def size_of(name: str, pinned: Pinned[ModelConfig], resources: Resources) -> Size:
    if pinned.checkpoint:
        return estimate_size(pinned.checkpoint.config)
    parameters = (resources.of(name).billions or 0) * 1e9
    return Size(parameters, parameters * _CACHE_PER_PARAMETER)


def needs_of(models: Mapping[str, Pinned[ModelConfig]], resources: Resources, dtype: str) -> list[Need]:
    needs = []
    for name, pinned in models.items():
        config, stated = pinned.config, resources.of(name)
        size = size_of(name, pinned, resources)
        is_generator = isinstance(config, GeneratorConfig)
        is_vllm, is_remote = (isinstance(config, GeneratorConfig) and config.uses(b) for b in ("vllm", "openai"))
        width = 4 if (dtype if config.dtype == "auto" and not is_vllm else config.dtype) == "float32" else 2
        models_in_one = 2 if isinstance(config, DetectorConfig) and config.reference_model else 1
        numbers = models_in_one * size.parameters + is_generator * size.cached_per_token * _CACHED_TOKENS
        memory = stated.memory_gb or numbers * width / GB + (_VLLM_WORKING_GB if is_vllm else _WORKING_GB)
        if (
            isinstance(config, DetectorConfig)
            and config.kind not in ("classifier", "watermark")
            and not stated.memory_gb
        ):
            memory += _LOGITS_GB * models_in_one
        needs.append(Need(name, memory, stated.replicas, stated.tensor_parallel, is_vllm, is_remote))
    return needs
