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
from transformers import AutoModelForSequenceClassification, get_linear_schedule_with_warmup

from rayrag.detection.losses import cross_entropy, positive_unlabelled
from rayrag.models.loading import load_pretrained
from rayrag.models.sequence_classifier import encode
from rayrag.storage.location import Location
from rayrag.training.job import FineTuning
from rayrag.training.recipe import Batch

_STATE = "state.pt"


def fine_tune(job: FineTuning) -> None:
    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    device = ray.train.torch.get_device()
    torch.set_num_threads(job.threads)
    if job.meeting_place and workers > 1:
        _meet(job.meeting_place, rank, workers, device)

    torch.manual_seed(job.seed)  # a new head starts the same on every worker
    labels = {label: "llm" if label == job.base.llm_label else "human" for label in (0, 1)}
    names: dict[str, Any] = {"id2label": labels, "label2id": {name: label for label, name in labels.items()}}
    model, tokenizer = load_pretrained(AutoModelForSequenceClassification, job.base, device=device, **names)
    _freeze_lower_layers(model, job.config.top_layers)
    trained = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), job.config.learning_rate, weight_decay=0.0, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, int(job.config.warmup * len(job.batches)), len(job.batches))
    losses = _restore(model, optimizer, schedule)
    replica = ray.train.torch.prepare_model(model.train(job.config.dropout), move_to_device=False)

    saved_at, noted_at = time.monotonic(), 0.0
    for step in range(len(losses), len(job.batches)):
        torch.manual_seed(job.seed + step * workers + rank)  # dropout is the same after a restart
        with torch.autocast(device.type, torch.bfloat16, enabled=job.in_bfloat16):
            loss = _loss(replica, tokenizer, job, job.batches[step], slice(rank, None, workers), device)
        # DDP averages over the workers; the sum is wanted, whatever their shares of the batch.
        (loss * workers).backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

        is_due = rank == 0 and time.monotonic() - saved_at > job.checkpoint_seconds
        shared = _summed(torch.tensor([loss.item(), is_due], device=device))
        losses.append(shared[0].item())
        if shared[1] and step + 1 < len(job.batches):
            state = {
                "weights": trained,
                "optimizer": optimizer.state_dict(),
                "schedule": schedule.state_dict(),
            }
            _report(losses, state | {"losses": losses} if rank == 0 else None)
            saved_at = time.monotonic()
        # Not through ray.train.report, which holds the workers until the controller's next poll.
        if rank == 0 and time.monotonic() - noted_at > 1:
            (job.out / "training/step.json").write_json({"step": step + 1, "loss": losses[-1]})
            noted_at = time.monotonic()
    if rank == 0:
        _publish(model, tokenizer, losses, job.out)


def _loss(model: Any, tokenizer: Any, job: FineTuning, batch: Batch, mine: slice, device: torch.device) -> torch.Tensor:
    questions = [example.question for example in batch] if job.config.use_question else None
    encoded = encode(tokenizer, [example.text for example in batch], questions, job.config.max_tokens)
    inputs = tokenizer.pad({name: column[mine] for name, column in encoded.items()}, return_tensors="pt")
    logits = model(**inputs.to(device)).logits.float()
    log_odds = (logits[:, 1] - logits[:, 0]) * (1 if job.base.llm_label else -1)
    is_llm = [example.is_llm for example in batch]
    loss = cross_entropy(log_odds, is_llm, mine)
    if job.config.loss == "mpu":
        loss = loss + positive_unlabelled(log_odds, is_llm, list(map(len, encoded["input_ids"])), mine, _summed)
    return loss


def _summed(values: torch.Tensor) -> torch.Tensor:
    if ray.train.get_context().get_world_size() > 1:
        dist.all_reduce(values)
    return values


def _freeze_lower_layers(model: Any, top_layers: int | None) -> None:
    if top_layers is None:
        return
    stack = max((part for part in model.modules() if isinstance(part, torch.nn.ModuleList)), key=len)
    model.base_model.requires_grad_(False)
    stack[-top_layers:].requires_grad_(True)


def _meet(folder: str, rank: int, workers: int, device: torch.device) -> None:
    """Each attempt meets in a file of its own: one that a dead group left would mislead the next."""
    name = ray.train.collective.broadcast_from_rank_zero(f"{time.time_ns()}" if rank == 0 else None)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, f"file://{folder}/{name}", rank=rank, world_size=workers)


def _restore(model: Any, optimizer: torch.optim.Optimizer, schedule: Any) -> list[float]:
    checkpoint = ray.train.get_checkpoint()
    if checkpoint is None:
        return []
    with checkpoint.as_directory() as folder:
        state = torch.load(Path(folder) / _STATE, map_location="cpu", weights_only=True)
    model.load_state_dict(state["weights"], strict=False)
    optimizer.load_state_dict(state["optimizer"])
    schedule.load_state_dict(state["schedule"])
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
