"""Reranking with a model that reads the query and the passage together."""

from collections.abc import Sequence

from rayrag.config.schema import RerankerConfig
from rayrag.models.sequence_classifier import SequenceClassifier


class CrossEncoder:
    def __init__(self, config: RerankerConfig) -> None:
        self._classifier = SequenceClassifier(config, config.max_tokens)

    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        return self._classifier.logits(passages, queries)[:, 0].tolist()
