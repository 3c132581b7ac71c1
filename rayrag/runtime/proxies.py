"""The encoder, reranker, detector and generator protocols, answered through the broker."""

import base64
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from rayrag.generation.protocol import Request
from rayrag.hashing import input_key
from rayrag.runtime.failures import own_errors
from rayrag.runtime.model_actor import Item, ModelSpec
from rayrag.storage.arrays import Array


@dataclass(frozen=True)
class _Proxy:
    broker: Any
    spec: ModelSpec
    reuse: bool

    def _call(self, items: Sequence[Item]) -> list[Any]:
        if not items:
            return []
        distinct = list(dict.fromkeys(items) if self.reuse else items)
        keys = [input_key(self.spec.fingerprint, item) for item in distinct]
        with own_errors():
            # Most inputs of a loop are stored, and their text need not travel.
            outputs = ray.get(self.broker.stored.remote(self.spec, keys, len(items)))
            # Longest first, so that each of the broker's batches has little padding.
            new = sorted(
                (at for at, output in enumerate(outputs) if output is None), key=lambda at: -len(distinct[at][0])
            )
            if new:
                call = self.broker.compute.remote(self.spec, [keys[at] for at in new], [distinct[at] for at in new])
                for at, output in zip(new, ray.get(call), strict=True):
                    outputs[at] = output
        by_item = dict(zip(distinct, outputs, strict=True))
        return [by_item[item] for item in items]


class RemoteEncoder(_Proxy):
    def embed(self, texts: Sequence[str], are_queries: bool) -> Array:
        vectors = self._call([(text, are_queries) for text in texts])
        return np.stack([np.frombuffer(base64.b64decode(vector), "<f2") for vector in vectors])


class RemoteReranker(_Proxy):
    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        return self._call(list(zip(passages, queries, strict=True)))


class RemoteDetector(_Proxy):
    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return self._call(list(itertools.zip_longest(texts, questions or ())))


class RemoteGenerator(_Proxy):
    def generate(self, requests: Sequence[Request]) -> list[str]:
        """Fields that are unset are no part of a stored reply's key."""
        return self._call([tuple(r) if r.watermark or r.continues else r[:4] for r in requests])
