"""One loaded model."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rayrag.config.schema import DetectorConfig, GeneratorConfig, ModelConfig, RerankerConfig
from rayrag.detection.detectors import load_detector
from rayrag.errors import StageError
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request
from rayrag.retrieval.rerankers import load_reranker

Item = tuple[Any, ...]
"""A Request's fields for a generator; (text, question or None) for a reranker or a detector."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    config: ModelConfig
    fingerprint: str
    batch_size: int


class ModelActor:
    def load(self, spec: ModelSpec, threads: int) -> None:
        """Not in __init__, where a failure would look like a crash and be retried."""
        # Ray sets this to 1. torch reads it at import.
        os.environ["OMP_NUM_THREADS"] = str(threads)
        self._spec = spec
        self._call = _load(spec.config)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)

    def run(self, items: Sequence[Item]) -> list[Any]:
        outputs = list(self._call(items))
        name = self._spec.name
        if len(outputs) != len(items):
            raise StageError(f"{name} gave {len(outputs)} outputs for {len(items)} inputs")
        if isinstance(self._spec.config, GeneratorConfig):
            if not all(isinstance(output, str) for output in outputs):
                raise StageError(f"{name} must reply with one string per request")
            return outputs
        scores = [float(output) for output in outputs]
        if not all(map(math.isfinite, scores)):
            raise StageError(f"{name} gave a score that is not a finite number")
        return scores


def _load(config: ModelConfig) -> Callable[[Sequence[Item]], Sequence[Any]]:
    if isinstance(config, GeneratorConfig):
        generator = load_generator(config)
        return lambda items: generator.generate([Request(*item) for item in items])
    if isinstance(config, RerankerConfig):
        reranker = load_reranker(config)
        return lambda items: reranker.score([query for _, query in items], [text for text, _ in items])
    assert isinstance(config, DetectorConfig)
    detector = load_detector(config)
    return lambda items: detector.score(
        [text for text, _ in items], None if items[0][1] is None else [question for _, question in items]
    )
