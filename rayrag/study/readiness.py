"""The checks that need the cluster or the network. They run only when there is work to do."""

import os
from collections.abc import Mapping, Sequence

from rayrag.config.schema import Config, DetectorConfig, GeneratorConfig, ModelConfig, RetrieverConfig
from rayrag.errors import UserError
from rayrag.extras import require_extra
from rayrag.models.checkpoint import is_folder
from rayrag.models.pinning import Pinned
from rayrag.retrieval.lucene import Lucene, commit_points
from rayrag.runtime.hardware import Node
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST
from rayrag.study.plan import make_plan

_EXTRAS = ("vllm", "openai")


def require_capacity(config: Config, nodes: Sequence[Node], out: Location, is_indexed: bool = False) -> None:
    if lacks := make_plan(config, nodes, out, is_indexed).lacks:
        raise UserError(f"not enough hardware: {'; '.join(lacks)}. `rayrag plan` shows the whole plan")


def require_generators(models: Mapping[str, Pinned[ModelConfig]]) -> None:
    for name, config in ((name, model.config) for name, model in models.items()):
        if not isinstance(config, GeneratorConfig):
            continue
        require_backend(name, config)
        if config.uses("openai"):
            from rayrag.generation.endpoint_backend import check_endpoint

            check_endpoint(name, config)


def require_backend(name: str, config: GeneratorConfig) -> None:
    """Its package and its key."""
    if config.uses("openai") and config.api_key_env and not os.environ.get(config.api_key_env, "").strip():
        raise UserError(f"generators.{name} reads its key from {config.api_key_env}, which is not set")
    for extra in filter(config.uses, _EXTRAS):
        require_extra(f"generators.{name}", extra, extra)


def require_retriever(config: Config) -> None:
    """Downloads a prebuilt index, and finds a missing JDK or another analyser, before the long stages."""
    if config.retriever.method == "pyserini":
        Lucene(config.retriever, config.index)


def files_for_actors(
    models: Mapping[str, Pinned[ModelConfig]], index: Location | None = None, retriever: RetrieverConfig | None = None
) -> dict[str, Location]:
    files = {f"the index {index}": index / MANIFEST} if index else {}
    if retriever and retriever.lucene:
        files |= {f"the index {retriever.lucene}": file for file in commit_points(Location.of(retriever.lucene))}
    for model in (*models.values(), *([Pinned(retriever, {})] if retriever else [])):
        for spec in model.config.watermark if isinstance(model.config, DetectorConfig) else ():
            if is_folder(spec.tokenizer or ""):
                files[f"the tokenizer {spec.tokenizer}"] = Location.of(spec.tokenizer or "") / "config.json"
        plugin_file = (model.config.plugin or "").rpartition(":")[0]
        if plugin_file.endswith(".py"):
            files[f"the plugin {plugin_file}"] = Location.of(plugin_file)
        elif model.checkpoint and model.checkpoint.is_folder:
            files[f"the model {model.checkpoint.model}"] = Location.of(model.checkpoint.model) / "config.json"
    return files
