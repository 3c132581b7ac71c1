"""What Ray's metrics endpoint shows of a run. Ray prefixes each name with `ray_`."""

from functools import cache
from typing import Any

from ray.util.metrics import Counter, Gauge

_GAUGES = {
    "loop": ("The last committed loop", ("arm",)),
    "human_at_20": ("Human@20 in the last committed loop", ("arm",)),
    "reuse_rate": ("The share of a model's inputs that needed no call", ("model",)),
    "waiting_inputs": ("Inputs that are queued or running", ("model",)),
}
_COUNTERS = {
    "inputs": ("Inputs that a model, or the retriever, has computed", ("model",)),
    "tokens": ("Tokens that a generator has read or written", ("model", "kind")),
}


def set_gauge(name: str, value: float, **tags: str) -> None:
    _metric(name).set(value, tags)


def count(name: str, amount: int, **tags: str) -> None:
    if amount:
        _metric(name).inc(amount, tags)


@cache
def _metric(name: str) -> Any:
    kind, (description, tags) = (Gauge, _GAUGES[name]) if name in _GAUGES else (Counter, _COUNTERS[name])
    return kind(f"rayrag_{name}", description, tags)
