"""Questions spread over Ray Data tasks that call the long-lived actors."""

import math
import pickle
from collections.abc import Callable, Sequence

import pyarrow as pa
import ray

from rayrag.runtime.failures import own_errors
from rayrag.runtime.workers import collect_garbage_rarely

_ROWS_PER_SHARD = 100
_MAX_SHARDS = 8  # a shard is a process that mostly waits, and the broker merges their calls anyway


def map_shards[T, R](name: str, work: Callable[[list[T]], R], rows: Sequence[T], shards: int | None) -> list[R]:
    """`work` on consecutive shards of `rows`, all at once. Results come in the order of the shards."""
    # Between calls, Ray ends the idle workers that a node has beyond its CPUs, and a new one takes seconds to start.
    cpus = max(2, int(ray.cluster_resources().get("CPU", 0)))
    count = min(len(rows), shards or min(_MAX_SHARDS, cpus, math.ceil(len(rows) / _ROWS_PER_SHARD)))
    parts = [rows[len(rows) * number // count : len(rows) * (number + 1) // count] for number in range(count)]
    blocks = [
        pa.table({"shard": [n] * len(part), "row": list(map(pickle.dumps, part))}) for n, part in enumerate(parts)
    ]

    def run(block: pa.Table) -> pa.Table:
        collect_garbage_rarely()
        result = work([pickle.loads(row) for row in block["row"].to_pylist()])
        return pa.table({"shard": block["shard"][:1], "result": pa.array([pickle.dumps(result)], pa.large_binary())})

    run.__name__ = name.replace(" ", "_")
    # The tasks wait for actors, so they reserve no CPU.
    dataset = ray.data.from_arrow(blocks).map_batches(run, batch_size=None, batch_format="pyarrow", num_cpus=0)
    dataset.set_name(run.__name__)
    with own_errors():
        return [pickle.loads(row["result"]) for row in sorted(dataset.take_all(), key=lambda row: row["shard"])]
