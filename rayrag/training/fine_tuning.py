"""What each Ray Train worker runs."""

import tempfile
import time
from pathlib import Path
from typing import Any

import ray.train
import ray.train.collective
import ray.train.torch
import torch
import torch.distributed as dist

from rayrag.storage.location import Location
from rayrag.training.job import FineTuning
from rayrag.training.steps import Learner

_STATE = "state.pt"


def fine_tune(job: FineTuning) -> None:
    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    device = ray.train.torch.get_device()
    torch.set_num_threads(job.threads)
    if job.meeting_place and workers > 1:
        _meet(job.meeting_place, rank, workers, device)

    torch.manual_seed(job.seed)  # a new head starts the same on every worker
    learner = Learner(job.config, job.base, len(job.batches), job.in_bfloat16, device)
    losses = _restore(learner)
    learner.forward = ray.train.torch.prepare_model(learner.forward, move_to_device=False)

    saved_at, noted_at = time.monotonic(), 0.0
    for step in range(len(losses), len(job.batches)):
        torch.manual_seed(job.seed + step * workers + rank)  # dropout is the same after a restart
        loss = learner.step(job.batches[step], rank, workers, _summed)

        is_due = rank == 0 and time.monotonic() - saved_at > job.checkpoint_seconds
        shared = _summed(torch.tensor([loss, is_due], device=device))
        losses.append(shared[0].item())
        if shared[1] and step + 1 < len(job.batches):
            state = {
                "weights": learner.trained,
                "optimizer": learner.optimizer.state_dict(),
                "schedule": learner.schedule.state_dict(),
            }
            _report(losses, state | {"losses": losses} if rank == 0 else None)
            saved_at = time.monotonic()
        # Not through ray.train.report, which holds the workers until the controller's next poll.
        if rank == 0 and time.monotonic() - noted_at > 1:
            (job.out / "training/step.json").write_json({"step": step + 1, "loss": losses[-1]})
            noted_at = time.monotonic()
    if rank == 0:
        _publish(learner.model, learner.tokenizer, losses, job.out)


def _summed(values: torch.Tensor) -> torch.Tensor:
    if ray.train.get_context().get_world_size() > 1:
        dist.all_reduce(values)
    return values


def _meet(folder: str, rank: int, workers: int, device: torch.device) -> None:
    """Each attempt meets in a file of its own: one that a dead group left would mislead the next."""
    name = ray.train.collective.broadcast_from_rank_zero(f"{time.time_ns()}" if rank == 0 else None)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{folder}/{name}", rank=rank, world_size=workers)


def _restore(learner: Learner) -> list[float]:
    checkpoint = ray.train.get_checkpoint()
    if checkpoint is None:
        return []
    with checkpoint.as_directory() as folder:
        state = torch.load(Path(folder) / _STATE, map_location="cpu", weights_only=True)
    learner.model.load_state_dict(state["weights"], strict=False)
    learner.optimizer.load_state_dict(state["optimizer"])
    learner.schedule.load_state_dict(state["schedule"])
    return list(state["losses"])


def _report(losses: list[float], state: dict[str, Any] | None) -> None:
    metrics = {"step": len(losses), "loss": losses[-1]}
    with tempfile.TemporaryDirectory() as folder:
        if state:
            torch.save(state, Path(folder) / _STATE)
        ray.train.report(metrics, ray.train.Checkpoint.from_directory(folder) if state else None)


def _publish(model: Any, tokenizer: Any, losses: list[float], out: Location) -> None:
    """The losses go last, and mark the weights as whole."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        for file in Path(folder).iterdir():
            (out / file.name).write_bytes(file.read_bytes())
    (out / "training/losses.json").write_json(losses)
