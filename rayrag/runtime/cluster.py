"""The nodes of the running Ray cluster."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rayrag.errors import StageError, UserError
from rayrag.models.precision import cpu_dtype
from rayrag.runtime.hardware import Node, this_machine

_PROBE_SECONDS = 300


def live_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def on_node(node: str | None = None) -> Any:
    """A scheduling strategy for that node, or for this one."""
    return NodeAffinitySchedulingStrategy(node or ray.get_runtime_context().get_node_id(), soft=False)


def on_every_node[T](function: Callable[[], T], nodes: Collection[str] | None = None) -> dict[str, T]:
    here = ray.get_runtime_context().get_node_id()
    nodes = live_nodes() if nodes is None else nodes
    task = ray.remote(num_cpus=0)(lambda: function())
    calls = {node: task.options(scheduling_strategy=on_node(node)).remote() for node in nodes if node != here}
    replies = {here: function()} if here in nodes else {}
    for node, call in calls.items():
        try:
            replies[node] = ray.get(call, timeout=_PROBE_SECONDS)
        except RayError as error:
            raise StageError(f"node {node[:6]} cannot run rayrag: {str(error).strip().splitlines()[-1]}") from None
    return replies


def cluster_nodes(only: Collection[str] | None = None) -> list[Node]:
    """Counts are Ray's, which the cluster's owner may have set lower than the machine's."""
    resources = {node: facts["Resources"] for node, facts in live_nodes().items()}
    nodes = []
    for name, (machine, on_cpu) in sorted(on_every_node(lambda: (this_machine(), cpu_dtype()), only).items()):
        cpus, gpus = (int(resources.get(name, {}).get(kind, 0)) for kind in ("CPU", "GPU"))
        nodes.append(replace(machine, id=name, cpus=cpus, gpus=gpus, dtype=machine.dtype if gpus else on_cpu))
    return nodes


def require_cuda(nodes: Sequence[Node]) -> None:
    """Models would otherwise fall back to the CPU without a word."""

    def problem() -> str | None:
        import torch

        build = f"torch {torch.__version__}, built for CUDA {torch.version.cuda}"
        return None if torch.cuda.is_available() else build

    with_cards = [node.id for node in nodes if node.gpus and node.gpu_memory_gb]
    for node, build in on_every_node(problem, with_cards).items():
        if build:
            raise UserError(
                f"{build}, cannot use the GPUs of node {node[:6]}. Match it to the driver, or set resources.gpus=0"
            )
