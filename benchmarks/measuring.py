"""Clocks, and the memory of a process tree."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil


def timed(work: Callable[[], object], repeats: int = 1) -> list[float]:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return seconds


def spread(seconds: Sequence[float]) -> str:
    extremes = f" [{min(seconds):.3g}, {max(seconds):.3g}]" if seconds[1:] else ""
    return f"{statistics.median(seconds):.3g} s{extremes}"


def ratio(slower: Sequence[float], faster: Sequence[float]) -> str:
    return f"{statistics.median(slower) / statistics.median(faster):.1f}x"


def hold_to_cores(count: int) -> None:
    """This thread, and the threads and processes that it starts from now on."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def run_rayrag(*words: object) -> tuple[float, float]:
    """Seconds, and the peak GB that the command and all of Ray's processes hold, shared memory included.

    The page cache of mapped files is left out: the kernel takes it back at need.
    """
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen([sys.executable, "-m", "rayrag", *map(str, words)], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                tree = psutil.Process(process.pid).children(recursive=True)
                peak = max(peak, sum(_held_gb(member.pid) for member in (process, *tree)))
                process.wait(3)
    assert process.returncode == 0, f"rayrag {words} failed"
    return time.perf_counter() - started, peak


def _held_gb(pid: int) -> float:
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        return sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem"))) / 2**20
    return 0


def drop_from_page_cache(folder: Path) -> None:
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
