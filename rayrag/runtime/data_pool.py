"""Ray Data for single passes: a stream that one task reads, and a pool of model actors."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray

from rayrag.runtime.hardware import Node
from rayrag.runtime.workers import worker_environment

_THREADS_PER_ACTOR = 4
_RAM_SHARE = 0.5


def streamed(read: Callable[[pa.Table], Iterator[pa.Table]], waiting_bytes: float) -> Any:
    """A data set with a block for each row that `read` yields. It reads `waiting_bytes` ahead at most."""
    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = 1
    # Otherwise the reader runs ahead until Ray's object store, a third of the RAM, is full.
    limit = min(waiting_bytes, ray.cluster_resources()["object_store_memory"] / 2)
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=limit)
    with ray.data.DataContext.current(context):
        dataset = ray.data.from_arrow(pa.table({"start": [0]}))
    # Reading reserves no CPU, which also keeps Ray from fusing it with what follows.
    # It is done on the driver's node, the only one that is sure to have the files.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return dataset.map_batches(read, batch_size=None, batch_format="pyarrow", num_cpus=0, label_selector=here)


def pool_of(nodes: Sequence[Node], memory_gb: float | None = None) -> tuple[int, int, dict[str, Any]]:
    """How many actors, with how many threads, and what each reserves.

    Given an actor's memory, there are as many as fit: threads wait for one another whenever Ray takes a core.
    """
    gpus = sum(node.gpus for node in nodes)
    working = [node for node in nodes if node.cpus]
    threads = _THREADS_PER_ACTOR
    if memory_gb and not gpus:
        threads = max(math.ceil(node.cpus * memory_gb / (_RAM_SHARE * node.memory_gb)) for node in working)
    threads = min(threads, *(node.cpus for node in working))
    reserved = {"num_gpus": 1, "num_cpus": 0} if gpus else {"num_cpus": threads}
    count = gpus or sum(node.cpus // threads for node in nodes)
    return count, threads, reserved | {"runtime_env": {"env_vars": worker_environment(bool(gpus))}}
