"""Fine-tuning as a Ray Train run, which resumes from its last checkpoint."""

import logging
import signal
import tempfile
import threading
from collections.abc import Iterator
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
    UserCallback,
)
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from rayrag.config.schema import Resources
from rayrag.errors import StageError
from rayrag.runtime.cluster import cluster_nodes
from rayrag.runtime.progress import HEARTBEAT_SECONDS, Progress
from rayrag.runtime.session import WORKER_ENVIRONMENT
from rayrag.storage.location import Location
from rayrag.training.fine_tuning import FineTuning, fine_tune


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True


class _OneMachine(TorchConfig):
    """torch's own rendezvous listens on every interface and looks up host names, so it is left out."""

    @property
    def backend_cls(self) -> type:
        return _NoRendezvous


class _NoteStep(UserCallback):
    """Runs in Ray Train's controller, and leaves the step where the driver looks for it."""

    def __init__(self, file: Location) -> None:
        self._file = file

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        self._file.write_json(metrics[0])


def launch(name: str, job: FineTuning, resources: Resources) -> None:
    """There are never more workers than the cluster or a batch can feed."""
    nodes = cluster_nodes()
    cards = sum(node.gpus for node in nodes if node.gpu_memory_gb)
    workers = min(resources.train_workers, cards or resources.train_workers, *map(len, job.batches))
    scratch = job.out / "training"
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as meeting_place, _showing(name, scratch / "step.json", job):
        is_one_machine = len(nodes) == 1
        threads = max(1, max(node.cpus for node in nodes) // workers)
        job = replace(job, threads=threads, meeting_place=meeting_place if is_one_machine else None)
        trainer = TorchTrainer(
            fine_tune,
            train_loop_config={"job": ray.put(job)},
            torch_config=_OneMachine() if is_one_machine else TorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=workers,
                use_gpu=bool(cards),
                resources_per_worker={"GPU": 1} if cards else {"CPU": min(1, sum(n.cpus for n in nodes) / workers / 2)},
            ),
            run_config=RunConfig(
                name=f"train-{name}",
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                checkpoint_config=CheckpointConfig(num_to_keep=1),
                failure_config=FailureConfig(max_failures=2),
                worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
                callbacks=[_NoteStep(scratch / "step.json")],
            ),
        )
        try:
            trainer.fit()
        except SystemExit:  # Ray Train turns Ctrl-C into a successful exit
            raise KeyboardInterrupt from None
        except TrainingFailedError as error:
            raise StageError(f"training {name} failed: {str(error).strip().splitlines()[-1]}") from None


@contextmanager
def _showing(name: str, step_file: Location, job: FineTuning) -> Iterator[None]:
    progress = Progress(f"train {name}", "step", len(job.batches))
    done = threading.Event()

    def show() -> None:
        last = None
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                if (step := step_file.read_json()["step"]) != last:
                    progress.begin(last := step)

    threading.Thread(target=show, daemon=True).start()
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        done.set()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
