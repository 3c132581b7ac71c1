"""The nodes of the running Ray cluster."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rayrag.models.precision import cpu_dtype
from rayrag.runtime.hardware import Node, this_machine

T = TypeVar("T")


def live_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def on_node(node: str | None = None) -> Any:
    """A scheduling strategy for that node, or for this one."""
    return NodeAffinitySchedulingStrategy(node or ray.get_runtime_context().get_node_id(), soft=False)


def on_every_node(function: Callable[[], T]) -> dict[str, T]:
    here = ray.get_runtime_context().get_node_id()
    task = ray.remote(num_cpus=0)(lambda: function())
    calls = {n: task.options(scheduling_strategy=on_node(n)).remote() for n in live_nodes() if n != here}
    return {here: function()} | {node: ray.get(call) for node, call in calls.items()}


def cluster_nodes() -> list[Node]:
    """Counts are Ray's, which the cluster's owner may have set lower than the machine's."""
    resources = {node: facts["Resources"] for node, facts in live_nodes().items()}
    nodes = []
    for name, (machine, on_cpu) in sorted(on_every_node(lambda: (this_machine(), cpu_dtype())).items()):
        cpus, gpus = (int(resources.get(name, {}).get(kind, 0)) for kind in ("CPU", "GPU"))
        nodes.append(replace(machine, id=name, cpus=cpus, gpus=gpus, dtype=machine.dtype if gpus else on_cpu))
    return nodes
