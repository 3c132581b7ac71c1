"""Prometheus metrics. One deployment keeps them for all replicas, as a scrape reaches only one of those."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from rayrag.serving.confinement import confine_replica

Event = tuple[str, tuple[str, ...], float]
"""A metric, its labels and an amount."""

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Meter:
    def __init__(self) -> None:
        confine_replica()
        self._registry = registry = CollectorRegistry()
        sizes = [2**power for power in range(10)]
        self._metrics: dict[str, Counter | Histogram] = {
            "requests": Counter("rayrag_requests", "HTTP requests.", ["path", "status"], registry=registry),
            "seconds": Histogram(
                "rayrag_request_seconds", "Time to answer.", ["path"], registry=registry, buckets=_SECONDS
            ),
            "texts": Counter("rayrag_texts", "Texts decided about.", ["verdict", "source"], registry=registry),
            "batch": Histogram(
                "rayrag_batch_texts", "Texts in a model call.", ["model"], registry=registry, buckets=sizes
            ),
        }

    async def record(self, events: Sequence[Event]) -> None:
        for name, labels, amount in events:
            metric = self._metrics[name].labels(*labels)
            (metric.inc if isinstance(metric, Counter) else metric.observe)(amount)

    async def exposition(self, events: Sequence[Event]) -> bytes:
        await self.record(events)
        return generate_latest(self._registry)
