"""Ray waits for ever for resources that never come. This turns such a wait into an error."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import ray

from rayrag.errors import StageError


@contextmanager
def watchdog(stage: str, minutes: float) -> Iterator[Callable[[], None]]:
    """Interrupts the block when the function that it yields has not been called for `minutes`."""
    last_sign = time.monotonic()
    done = threading.Event()
    reason = None

    def note_progress() -> None:
        nonlocal last_sign
        last_sign = time.monotonic()

    def watch() -> None:
        nonlocal reason
        while not done.wait(1):
            if time.monotonic() - last_sign > minutes * 60:
                free, total = ray.available_resources(), ray.cluster_resources()
                reason = ", ".join(
                    f"{free.get(kind, 0):g} of {total.get(kind, 0):g} {kind}s" for kind in ("CPU", "GPU")
                )
                os.kill(os.getpid(), signal.SIGINT)
                return

    # A process that was started in the background ignores the signal, and Ray Train leaves its own handler behind.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield note_progress
    except KeyboardInterrupt:
        if reason:
            waited = f"{minutes:g} minutes (resources.stall_minutes)"
            raise StageError(f"{stage} made no progress in {waited}; the cluster has {reason} free") from None
        raise
    finally:
        done.set()
        signal.signal(signal.SIGINT, before)
