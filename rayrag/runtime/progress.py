"""Progress as plain lines, which read the same in a terminal and in a job's log."""

import logging
import time

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 20.0


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    def __init__(self, stage: str, unit: str, total: int) -> None:
        self._stage, self._unit, self._total = stage, unit, total
        self._started = time.monotonic()
        self._first: int | None = None
        self._announced = 0.0

    def begin(self, number: int, quietly: bool = False) -> None:
        """Announce step `number`, counted from 1. Steps that an earlier attempt finished are not timed.

        `quietly` is for short steps: it announces one every heartbeat.
        """
        if quietly and time.monotonic() - self._announced < HEARTBEAT_SECONDS:
            return
        self._announced = time.monotonic()
        if self._first is None:
            self._first, self._started = number, time.monotonic()
        done = number - self._first
        pace = (time.monotonic() - self._started) / done if done else 0
        left = f", about {duration(pace * (self._total - number + 1))} left" if done else ""
        log.info("%s: %s %d of %d%s", self._stage, self._unit, number, self._total, left)
