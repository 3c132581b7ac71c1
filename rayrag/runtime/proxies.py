"""The reranker, detector and generator protocols, answered through the broker."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from rayrag.generation.protocol import Request
from rayrag.hashing import digest
from rayrag.runtime.model_actor import Item, ModelSpec
from rayrag.runtime.sharding import own_errors


@dataclass(frozen=True)
class _Proxy:
    broker: Any
    spec: ModelSpec
    reuse: bool

    def _call(self, items: Sequence[Item]) -> list[Any]:
        if not items:
            return []
        # Longest first, so that each of the broker's batches has little padding.
        sent = sorted(dict.fromkeys(items) if self.reuse else items, key=lambda item: -len(item[0]))
        keys = [digest(self.spec.fingerprint, item) for item in sent]
        with own_errors():
            outputs = ray.get(self.broker.call.remote(self.spec, keys, sent, len(items)))
        by_item = dict(zip(sent, outputs, strict=True))
        return [by_item[item] for item in items]


class RemoteReranker(_Proxy):
    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        return self._call(list(zip(passages, queries, strict=True)))


class RemoteDetector(_Proxy):
    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return self._call(list(itertools.zip_longest(texts, questions or ())))


class RemoteGenerator(_Proxy):
    def generate(self, requests: Sequence[Request]) -> list[str]:
        return self._call([tuple(request) for request in requests])
