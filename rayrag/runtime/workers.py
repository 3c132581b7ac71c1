"""How a worker process is set up: its allocator, its threads and its garbage collector."""

import gc
import os

from rayrag.runtime.hardware import this_machine


def worker_environment(has_gpu: bool) -> dict[str, str]:
    # glibc otherwise hands every large tensor back to the kernel, and pays to map it again.
    # Only the first arena, which other threads would not use, heeds these limits.
    allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(8 << 30), "MALLOC_ARENA_MAX": "1"}
    # Ray does not hide the GPUs from a worker that asked for none.
    return {} if has_gpu else allocator | {"CUDA_VISIBLE_DEVICES": ""}


def collect_garbage_rarely() -> None:
    """For a worker that makes millions of small tuples, all of which each collection would visit again."""
    gc.set_threshold(100_000)


def use_threads(most: int) -> int:
    """Ray sets OMP_NUM_THREADS to 1, and torch and FAISS read it at import."""
    threads = max(1, min(most, this_machine().cpus))
    os.environ["OMP_NUM_THREADS"] = str(threads)
    return threads
