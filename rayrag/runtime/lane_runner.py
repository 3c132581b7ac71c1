"""The actors of one lane: started when first needed, and evicted when another needs their memory."""

import uuid
from collections import Counter
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from rayrag.runtime.cluster import on_node
from rayrag.runtime.model_actor import ModelActor, ModelSpec
from rayrag.runtime.placement import GPU_SHARE, Lane
from rayrag.runtime.workers import worker_environment

# Ray only counts GPUs. The placement group holds the card, and the lane's budgets divide its memory.
_GPU_SLIVER = 0.01


class LaneRunner:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self.needs = {need.name: need for need in lane.needs}
        self.activity = "idle"
        self.failures: Counter[str] = Counter()
        self._actors: dict[str, tuple[ModelSpec, Any]] = {}
        self._group: Any = None

    def holds(self, name: str) -> bool:
        return name in self._actors

    def has_room_for(self, name: str) -> bool:
        return self.lane.fits([self.needs[held] for held in {*self._actors, name}])

    async def actor(self, spec: ModelSpec) -> Any:
        if self.holds(spec.name) and self._actors[spec.name][0] == spec:
            return self._actors[spec.name][1]
        self.evict(spec.name)
        while not self.has_room_for(spec.name):
            self.evict(max(self._actors, key=lambda held: self.needs[held].memory_gb))
        options = await self._scheduling(spec)
        self.activity = f"loading {spec.name}"
        # No CPU is reserved: actors that hold every CPU starve Ray Data, and the job hangs.
        actor = (
            ray.remote(ModelActor)
            .options(
                name=f"{spec.name}@{self.lane.name}",
                namespace=uuid.uuid4().hex,  # a killed actor's name stays taken for a while
                num_cpus=0,
                runtime_env={"env_vars": worker_environment(bool(self.lane.gpus))},
                **options,
            )
            .remote()
        )
        self._actors[spec.name] = spec, actor
        lane = self.lane
        share = GPU_SHARE * lane.budget_gb(self.needs[spec.name]) / lane.memory_gb if lane.gpus else 0
        await actor.load.remote(spec, lane.threads, self._gpus_of(spec), share)
        return actor

    def evict(self, name: str) -> None:
        if self.holds(name):
            ray.kill(self._actors.pop(name)[1])

    def release(self) -> None:
        for name in list(self._actors):
            self.evict(name)
        if self._group:
            remove_placement_group(self._group)
            self._group = None

    def _gpus_of(self, spec: ModelSpec) -> int:
        return self.needs[spec.name].tensor_parallel or 1

    async def _scheduling(self, spec: ModelSpec) -> dict[str, Any]:
        lane = self.lane
        if not lane.gpus:
            return {"scheduling_strategy": on_node(lane.node)}
        if self._group is None:
            selector = [{"ray.io/node-id": lane.node}]
            self._group = placement_group([{"GPU": lane.gpus}], bundle_label_selector=selector)
        self.activity = f"waiting for {lane.gpus} GPU(s) that something else holds"
        await self._group.ready()
        return {
            "num_gpus": self._gpus_of(spec) if lane.gpus > 1 else _GPU_SLIVER,
            "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group),
        }
