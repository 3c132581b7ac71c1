"""What a machine has to offer."""

import os
import shutil
import subprocess
from dataclasses import dataclass

import psutil

from rayrag.models.precision import cpu_dtype, gpu_dtype

GB = 1 << 30


@dataclass(frozen=True)
class Node:
    id: str
    cpus: int
    memory_gb: float
    gpus: int = 0
    gpu_memory_gb: float | None = None
    """Of the smallest card. None where Ray counts GPUs but the node has no NVIDIA card."""
    dtype: str = "float32"


def this_machine() -> Node:
    cards = _cards()
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = psutil.virtual_memory().total / GB
    if not cards:
        return Node("local", cpus, memory, dtype=cpu_dtype())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = len(cards) if visible is None else len([card for card in visible.split(",") if card not in ("", "-1")])
    card_gb, capability = map(min, zip(*cards, strict=True))
    return Node("local", cpus, memory, count, card_gb, gpu_dtype(capability))


def _cards() -> list[tuple[float, float]]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits"]
    reply = subprocess.run(query, capture_output=True, text=True, timeout=60, check=False)
    rows = [line.split(", ") for line in reply.stdout.splitlines()] if reply.returncode == 0 else []
    # A card that shares the machine's memory reports none of its own.
    shared = psutil.virtual_memory().total / GB
    return [(int(memory) / 1024 if memory.isdigit() else shared, float(level)) for memory, level in rows]
