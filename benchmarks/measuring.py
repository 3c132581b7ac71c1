"""Clocks, and the memory of a process tree."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rayrag.runtime.workers import worker_environment

COUNTS = Path("runs/benchmarks")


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
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115
    with subprocess.Popen(
        [sys.executable, "-m", "rayrag", *map(str, words)], stdout=subprocess.DEVNULL, stderr=log
    ) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                tree = psutil.Process(process.pid).children(recursive=True)
                peak = max(peak, sum(_held_gb(member.pid) for member in (process, *tree)))
                process.wait(min(3, 0.1 + (time.perf_counter() - started) / 10))
    with log:
        log.seek(0)
        assert process.returncode == 0, log.read()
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


def side_by_side(contenders: Mapping[str, Callable[[], object]], repeats: int = 3) -> dict[str, list[float]]:
    """In turns, so that a change in the machine's speed meets them all."""
    rounds = [{name: timed(work)[0] for name, work in contenders.items()} for _ in range(repeats)]
    return {name: [seconds[name] for seconds in rounds] for name in contenders}


def fastest[T](contenders: Mapping[T, Callable[[], object]]) -> T:
    """A peer's best settings, by one trial of each."""
    return min(contenders, key=lambda name: timed(contenders[name])[0])


def report(case: str, seconds: Mapping[str, Sequence[float]], remark: str = "") -> None:
    """`seconds` has rayrag's and each peer's. A ratio's range is that of the turns."""
    print(f"{case}: rayrag {spread(seconds['rayrag'])}. {remark}", flush=True)
    for name in (name for name in seconds if name != "rayrag"):
        ratios = [theirs / ours for theirs, ours in zip(seconds[name], seconds["rayrag"], strict=True)]
        extremes = f" [{min(ratios):.1f}, {max(ratios):.1f}]" if ratios[1:] else ""
        print(f"  {name}: {spread(seconds[name])}, {statistics.median(ratios):.2f}x{extremes}", flush=True)


def keep_counts(name: str, model_calls: object) -> None:
    """For the projection."""
    COUNTS.mkdir(parents=True, exist_ok=True)
    (COUNTS / f"{name}.json").write_text(json.dumps(model_calls))


def with_workers_allocator() -> None:
    """Starts this program again with the allocator settings of rayrag's workers, so that the peers have them too."""
    settings = {name: value for name, value in worker_environment(has_gpu=False).items() if name.startswith("MALLOC")}
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)
