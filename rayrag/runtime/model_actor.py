"""One loaded model."""

import base64
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rayrag.config.schema import DetectorConfig, GeneratorConfig, ModelConfig, RerankerConfig, RetrieverConfig
from rayrag.detection.detectors import load_scorer
from rayrag.errors import StageError
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import PartialFailure, Request
from rayrag.retrieval.encoders import as_stored, load_encoder
from rayrag.retrieval.rerankers import load_reranker

Item = tuple[Any, ...]
"""A Request's fields for a generator; (text, question or None) for a reranker or a detector;
(text, whether it is a query) for an encoder."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    config: ModelConfig
    fingerprint: str
    batch_size: int
    concurrency: int
    environment: dict[str, str] = field(repr=False)


class Output(NamedTuple):
    values: list[Any]
    usage: Counter[str]
    failure: str | None = None
    """Why some values are None. The others are worth keeping."""


class ModelActor:
    def load(self, spec: ModelSpec, threads: int, gpus: int, gpu_share: float) -> None:
        """Not in __init__, where a failure would look like a crash and be retried."""
        # Ray sets OMP_NUM_THREADS to 1, and torch reads it at import.
        os.environ.update(spec.environment, OMP_NUM_THREADS=str(threads))
        self._spec = spec
        self._model: Any
        self._run: Callable[[Sequence[Item]], list[Any]]
        match spec.config:
            case GeneratorConfig() as config:
                self._model, self._run = load_generator(config, gpus, gpu_share, spec.concurrency), self._generate
            case RetrieverConfig() as config:
                self._model, self._run = load_encoder(config), self._embed
            case RerankerConfig() as config:
                self._model, self._run = load_reranker(config), self._score
            case DetectorConfig() as config:
                self._model, self._run = load_scorer(config), self._score
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)

    def run(self, items: Sequence[Item]) -> Output:
        before = Counter(getattr(self._model, "usage", ()))
        try:
            values = self._run(items)
        except PartialFailure as failure:
            return Output(failure.replies, Counter(), str(failure))
        if len(values) != len(items):
            raise StageError(f"{self._spec.name} gave {len(values)} outputs for {len(items)} inputs")
        return Output(values, Counter(getattr(self._model, "usage", ())) - before)

    def _generate(self, items: Sequence[Item]) -> list[str]:
        replies = list(self._model.generate([Request(*item) for item in items]))
        if not all(isinstance(reply, str) for reply in replies):
            raise StageError(f"{self._spec.name} must reply with one string per request")
        return replies

    def _embed(self, items: Sequence[Item]) -> list[str]:
        """As text, which the work store can hold."""
        vectors: dict[Item, Any] = {}
        for are_queries in {item[1] for item in items}:
            some = [item for item in items if item[1] == are_queries]
            embedded = as_stored(self._model.embed([text for text, _ in some], are_queries), len(some))
            vectors.update(zip(some, embedded, strict=True))
        return [base64.b64encode(vectors[item].astype("<f2").tobytes()).decode() for item in items]

    def _score(self, items: Sequence[Item]) -> list[float]:
        texts, questions = map(list, zip(*items, strict=True))
        if isinstance(self._spec.config, RerankerConfig):
            scores = self._model.score(questions, texts)
        else:
            scores = self._model.score(texts, None if questions[0] is None else questions)
        if not all(map(math.isfinite, numbers := [float(score) for score in scores])):
            raise StageError(f"{self._spec.name} gave a score that is not a finite number")
        return numbers
