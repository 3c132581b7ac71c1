"""What a machine has to offer."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pynvml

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
    cpus = os.process_cpu_count() or 1
    memory = psutil.virtual_memory().total / GB
    with suppress(OSError, ValueError):  # a container's or a job's limit, where there is one
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()) / GB)
    if not (cards := _cards(memory)):
        return Node("local", cpus, memory, dtype=cpu_dtype())
    card_gb, capability = map(min, zip(*cards, strict=True))
    return Node("local", cpus, memory, len(cards), card_gb, gpu_dtype(capability))


def _cards(machine_gb: float) -> list[tuple[float, float]]:
    """The memory and compute capability of each visible card."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in (visible or "").split(",") if name.strip()]
    cards = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        card = pynvml.nvmlDeviceGetHandleByIndex(index)
        if visible is None or str(index) in names or pynvml.nvmlDeviceGetUUID(card) in names:
            try:
                memory = pynvml.nvmlDeviceGetMemoryInfo(card).total / GB
            except pynvml.NVMLError:  # a card that shares the machine's memory has none to report
                memory = machine_gb
            cards.append((memory, pynvml.nvmlDeviceGetCudaComputeCapability(card)[0]))
    return cards
