"""Groups of an index's shards on actors, spread over the nodes."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ray

from rayrag.errors import StageError
from rayrag.models.devices import devices
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.runtime.failures import own_errors
from rayrag.runtime.workers import use_threads


class ShardActor:
    def __init__(self, spec: RetrieverSpec, shards: range, threads: int, has_gpu: bool) -> None:
        use_threads(threads)
        self._open = lambda: spec.part(shards, devices()[0] if has_gpu else "cpu")

    @cached_property
    def _part(self) -> Any:
        """Not in __init__, where a failure would look like a crash and be retried."""
        return self._open()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._part, method)(*arguments)


@dataclass(frozen=True)
class RemotePart:
    """Has the methods of the part that its actor holds."""

    actor: Any
    stall_minutes: float

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *arguments: answer_of(self.actor.call.remote(method, *arguments), self.stall_minutes)


def answer_of(call: Any, stall_minutes: float) -> Any:
    try:
        with own_errors():
            return ray.get(call, timeout=stall_minutes * 60)
    except ray.exceptions.GetTimeoutError:
        waited = f"{stall_minutes:g} minutes (resources.stall_minutes)"
        raise StageError(f"the retriever did not answer in {waited}") from None


def start_actor(kind: type, name: str, *arguments: Any, gpus: int = 0) -> Any:
    """It holds no state that storage lacks, so Ray may restart it anywhere and repeat its calls."""
    options = {"num_cpus": 0, "max_restarts": 20, "max_task_retries": 5, "scheduling_strategy": "SPREAD"}
    environment = {"env_vars": {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}}
    named = {"name": name, "namespace": uuid.uuid4().hex}
    return ray.remote(kind).options(num_gpus=gpus, runtime_env=environment, **named, **options).remote(*arguments)


@contextmanager
def remote_parts(spec: RetrieverSpec, count: int, stall_minutes: float, on_gpus: bool = False) -> Iterator[list[Any]]:
    shares = spec.index.shares(count) if spec.index else []
    threads = int(ray.cluster_resources().get("CPU", 1)) // max(1, len(shares))
    actors = [
        start_actor(ShardActor, f"shards#{n}", spec, shards, threads, on_gpus, gpus=int(on_gpus))
        for n, shards in enumerate(shares)
    ]
    try:
        yield [RemotePart(actor, stall_minutes) for actor in actors]
    finally:
        for actor in actors:
            ray.kill(actor)
