"""Which models share a device, which get replicas, and which take turns."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from rayrag.runtime.hardware import Node

GPU_SHARE = 0.92  # the rest is for CUDA's contexts
_RAM_SHARE = 0.75  # the rest is for Ray, the index and the driver


@dataclass(frozen=True)
class Need:
    name: str
    memory_gb: float
    """The budget: weights, activations and a generator's attention cache, over all of its GPUs."""
    replicas: int | None = None
    """At most this many. None: as many as there are GPUs, or one per node without GPUs."""
    tensor_parallel: int | None = None
    is_vllm: bool = False
    is_remote: bool = False


@dataclass(frozen=True)
class Lane:
    """A device, or a share of a node's CPUs, on which one model call runs at a time."""

    name: str
    node: str | None
    needs: tuple[Need, ...]
    memory_gb: float
    gpus: int = 0
    threads: int = 1

    @property
    def takes_turns(self) -> bool:
        """A model that spans several GPUs has them to itself."""
        return len(self.needs) > 1 and (self.gpus > 1 or sum(need.memory_gb for need in self.needs) > self.memory_gb)

    def fits(self, needs: Sequence[Need]) -> bool:
        """Whether these of its models can be loaded together."""
        if len(needs) == 1 or not self.takes_turns:
            return True
        return self.gpus <= 1 and sum(map(self.budget_gb, needs)) <= self.memory_gb + 1e-6

    def budget_gb(self, need: Need) -> float:
        """vLLM engines divide what is spare, as they turn it into larger batches."""
        if not need.is_vllm:
            return need.memory_gb
        company = (
            [need] if self.gpus > 1 else [n for n in self.needs if not self.takes_turns or not n.is_vllm or n == need]
        )
        spare = self.memory_gb - sum(other.memory_gb for other in company)
        return need.memory_gb + max(0, spare) / sum(other.is_vllm for other in company)


@dataclass
class Placement:
    lanes: list[Lane] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)


@dataclass
class _Group:
    needs: list[Need]
    gpus: int = 1

    @property
    def memory_gb(self) -> float:
        return sum(need.memory_gb for need in self.needs)

    def replica(self, number: int) -> tuple[Need, ...]:
        return tuple(need for need in self.needs if number < (need.replicas or math.inf))


def place(needs: Sequence[Need], nodes: Sequence[Node], gpu_memory_gb: float | None = None) -> Placement:
    local = [need for need in needs if not need.is_remote]
    with_gpus = [node for node in nodes if node.gpus]
    if not local:
        placement = Placement()
    elif with_gpus:
        placement = _on_gpus(local, with_gpus, gpu_memory_gb)
    else:
        placement = _on_cpus(local, [node for node in nodes if node.cpus])
    placement.lanes += [Lane(f"api-{need.name}", None, (need,), 0) for need in needs if need.is_remote]
    return placement


def card_memory(nodes: Iterable[Node], stated: float | None) -> float | None:
    return stated or min((node.gpu_memory_gb or 0 for node in nodes if node.gpus), default=0) or None


def _on_cpus(needs: list[Need], nodes: list[Node]) -> Placement:
    if not nodes:
        return Placement(lacks=["no node has a CPU to offer"])
    count = max(need.replicas or len(nodes) for need in needs)
    placement = Placement()
    for number in range(count):
        node = nodes[number % len(nodes)]
        sharing = len(range(number % len(nodes), count, len(nodes)))
        members = tuple(need for need in needs if number < (need.replicas or len(nodes)))
        memory, threads = node.memory_gb * _RAM_SHARE / sharing, max(1, node.cpus // sharing)
        name = f"cpu-{node.id[:6]}-{number // len(nodes)}"
        placement.lanes.append(Lane(name, node.id, members, memory, threads=threads))
    for need in needs:
        room = min(lane.memory_gb for lane in placement.lanes if need in lane.needs)
        if need.is_vllm:
            placement.lacks.append(f"{need.name} runs on vLLM, which needs a GPU ({need.memory_gb:.0f} GB)")
        elif need.memory_gb > room:
            placement.lacks.append(
                f"{need.name} needs {need.memory_gb:.0f} GB; there is no GPU, and {room:.0f} GB of RAM"
            )
    return placement


def _on_gpus(needs: list[Need], nodes: list[Node], stated_gb: float | None) -> Placement:
    """The phases of a loop alternate, so a card is busiest when it holds every model that fits."""
    card = card_memory(nodes, stated_gb)
    if card is None:
        return Placement(
            lacks=["a node has GPUs but no NVIDIA driver. If they are only logical, set resources.gpu_memory_gb"]
        )
    budget = card * GPU_SHARE
    groups, lacks = _pack(needs, budget, max(node.gpus for node in nodes))
    while len(groups) > 1 and len(_seat(groups, nodes, budget, replicas=1)) < len(groups):
        last, before = groups.pop(), groups.pop()
        groups.append(_Group(before.needs + last.needs, max(before.gpus, last.gpus)))
    return Placement(_seat(groups, nodes, budget, replicas=sum(node.gpus for node in nodes)), lacks)


def _pack(needs: list[Need], budget: float, widest: int) -> tuple[list[_Group], list[str]]:
    """First fit, largest first. Groups come widest first, then fullest first."""
    groups: list[_Group] = []
    lacks = []
    for need in sorted(needs, key=lambda need: -need.memory_gb):
        least = 1 << max(0, math.ceil(math.log2(need.memory_gb / budget))) if need.is_vllm else 1
        gpus = need.tensor_parallel or least
        need = replace(need, tensor_parallel=gpus)
        if gpus > widest or need.memory_gb > gpus * budget:
            lacks.append(
                f"{need.name} needs {need.memory_gb:.0f} GB on {gpus} GPU(s) of one node; "
                f"the largest node has {widest}, of {budget:.0f} usable GB each"
            )
        elif home := next((g for g in groups if gpus == g.gpus == 1 and g.memory_gb + need.memory_gb <= budget), None):
            home.needs.append(need)
        else:
            groups.append(_Group([need], gpus))
    return sorted(groups, key=lambda group: (-group.gpus, -group.memory_gb)), lacks


def _seat(groups: list[_Group], nodes: list[Node], budget: float, replicas: int) -> list[Lane]:
    free = {node: node.gpus for node in nodes}
    lanes = []
    for number in range(replicas):
        for group in groups:
            node = next((node for node in nodes if free[node] >= group.gpus), None)
            if node and (members := group.replica(number)):
                name = f"gpu-{node.id[:6]}-{node.gpus - free[node]}"
                threads = max(1, node.cpus * group.gpus // node.gpus)
                lanes.append(Lane(name, node.id, members, budget * group.gpus, group.gpus, threads))
                free[node] -= group.gpus
    return lanes
