"""Fine-tuning as a Ray Train run, which resumes from its last checkpoint."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray.train import (
    CheckpointConfig,
    FailureConfig,
    RunConfig,
    ScalingConfig,
    TrainingFailedError,
)
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from rayrag.config.schema import Resources
from rayrag.errors import StageError
from rayrag.runtime.cluster import cluster_nodes
from rayrag.runtime.progress import HEARTBEAT_SECONDS, Progress
from rayrag.runtime.watchdog import watchdog
from rayrag.runtime.workers import worker_environment
from rayrag.storage.location import Location
from rayrag.training.job import FineTuning


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


class _OneMachine(TorchConfig):
    """torch's own rendezvous listens on every interface and looks up host names, so it is left out."""

    @property
    def backend_cls(self) -> type:
        return _NoRendezvous


def _work(arguments: dict[str, Any]) -> None:
    # Imported here, so that the driver and Ray Train's controller do not load transformers.
    from rayrag.training.fine_tuning import fine_tune

    fine_tune(ray.get(arguments["job"]))


def launch(name: str, job: FineTuning, resources: Resources) -> None:
    """There are never more workers than the cluster or a batch can feed."""
    nodes = cluster_nodes()
    cards = sum(node.gpus for node in nodes if node.gpu_memory_gb)
    workers = min(resources.train_workers, cards or resources.train_workers, *map(len, job.batches))
    cpus = sum(node.cpus for node in nodes)
    scratch = job.out / "training"
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as meeting_place, _following(name, scratch / "step.json", job, resources):
        is_one_machine = len(nodes) == 1
        threads = max(1, max(node.cpus for node in nodes) // workers)
        job = replace(job, threads=threads, meeting_place=meeting_place if is_one_machine else None)
        trainer = TorchTrainer(
            _work,
            train_loop_config={"job": ray.put(job)},
            torch_config=_OneMachine() if is_one_machine else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=bool(cards),
                resources_per_worker={"GPU": 1} if cards else {"CPU": min(1, round(cpus / workers / 2, 3))},
            ),
            run_config=RunConfig(
                name=f"train-{name}",
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                checkpoint_config=CheckpointConfig(num_to_keep=1),
                failure_config=FailureConfig(max_failures=2),
                worker_runtime_env={"env_vars": worker_environment(bool(cards))},
            ),
        )
        try:
            trainer.fit()
        except SystemExit:  # Ray Train turns Ctrl-C into a successful exit
            raise KeyboardInterrupt from None
        except TrainingFailedError as error:
            raise StageError(f"training {name} failed: {str(error).strip().splitlines()[-1]}") from None


@contextmanager
def _following(name: str, step_file: Location, job: FineTuning, resources: Resources) -> Iterator[None]:
    progress = Progress(f"train {name}", "step", len(job.batches))
    done = threading.Event()

    def follow(note_progress: Callable[[], None]) -> None:
        last = None
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                if (step := step_file.read_json()["step"]) != last:
                    note_progress()
                    progress.begin(last := step)

    with watchdog(f"training {name}", resources.stall_minutes) as note_progress:
        threading.Thread(target=follow, args=(note_progress,), daemon=True).start()
        try:
            yield
        finally:
            done.set()
