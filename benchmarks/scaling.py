"""How a loop scales over replicas, with generators that take a fixed time per input on logical GPUs.

python -m benchmarks.scaling
"""

import json
import tempfile
from pathlib import Path

from benchmarks.stand_in_study import write_study
from tests.harness import STAND_INS
from tests.local_cluster import LocalCluster, local_cluster

SECONDS_PER_INPUT = 0.25


def loop_seconds(cluster: LocalCluster, folder: Path, replicas: int) -> tuple[float, float]:
    """The first loop starts the actors, with 160 inputs. The second has 320."""
    study = write_study(
        folder,
        loops=2,
        answer_loops=[2],
        num_questions=40,
        arms=["none"],
        judge={},
        reranker=None,
        generators={"a": {"plugin": f"{STAND_INS}:Generator", "options": {"seconds_per_input": SECONDS_PER_INPUT}}},
        resources={"gpu_memory_gb": 80, "models": {"a": {"replicas": replicas}}},
    )
    run = folder / f"run-{replicas}"
    driver = cluster.start_rayrag("run", study, "--out", run)
    output = driver.communicate()[0]
    assert driver.returncode == 0, output
    first, second = (json.loads((run / f"loops/none.00{loop}.json").read_text())["seconds"] for loop in (1, 2))
    return first, second


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, local_cluster() as cluster:
        cluster.add_node()
        cluster.add_node(gpus=4)
        cluster.add_node(gpus=4)
        times = {replicas: loop_seconds(cluster, Path(scratch), replicas) for replicas in (1, 2, 4, 8)}
    print("replicas  loop 1 (s)  loop 2 (s)  efficiency in loop 2")
    for replicas, (first, second) in times.items():
        print(f"{replicas:8}  {first:10.1f}  {second:10.1f}  {times[1][1] / second / replicas:20.0%}")


if __name__ == "__main__":
    main()
