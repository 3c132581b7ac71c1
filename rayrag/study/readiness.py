"""The checks that need the cluster or the network. They run only when there is work to do."""

import importlib.util
from collections.abc import Mapping, Sequence

from rayrag.config.schema import Config, GeneratorConfig, ModelConfig
from rayrag.errors import UserError
from rayrag.models.pinning import Pinned
from rayrag.runtime.hardware import Node
from rayrag.storage.location import Location
from rayrag.study.plan import make_plan

_EXTRAS = ("vllm", "openai")


def require_capacity(config: Config, nodes: Sequence[Node], out: Location, is_indexed: bool = False) -> None:
    if lacks := make_plan(config, nodes, out, is_indexed).lacks:
        raise UserError(f"not enough hardware: {'; '.join(lacks)}. `rayrag plan` shows the whole plan")


def require_generators(models: Mapping[str, Pinned[ModelConfig]]) -> None:
    for name, config in ((name, model.config) for name, model in models.items()):
        if not isinstance(config, GeneratorConfig):
            continue
        for extra in filter(config.uses, _EXTRAS):
            if importlib.util.find_spec(extra) is None:
                raise UserError(f"generators.{name} needs {extra}: in rayrag's folder, run pip install '.[{extra}]'")
        if config.uses("openai"):
            from rayrag.generation.endpoint_backend import check_endpoint

            check_endpoint(name, config)


def files_for_actors(models: Mapping[str, Pinned[ModelConfig]], index: Location | None) -> dict[str, Location]:
    files = {f"the index {index}": index / "manifest.json"} if index else {}
    for model in models.values():
        plugin_file = (model.config.plugin or "").rpartition(":")[0]
        if plugin_file.endswith(".py"):
            files[f"the plugin {plugin_file}"] = Location.of(plugin_file)
        elif model.checkpoint and model.checkpoint.is_folder:
            files[f"the model {model.checkpoint.model}"] = Location.of(model.checkpoint.model) / "config.json"
    return files
