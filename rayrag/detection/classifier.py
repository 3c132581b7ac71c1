"""A fine-tuned classifier as a detector."""

from collections.abc import Sequence

from rayrag.config.schema import DetectorConfig
from rayrag.models.sequence_classifier import SequenceClassifier


class ClassifierDetector:
    def __init__(self, config: DetectorConfig) -> None:
        self._classifier = SequenceClassifier(config, config.max_tokens)
        self._llm_label = config.llm_label

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return self._classifier.logits(texts, questions).softmax(dim=1)[:, self._llm_label].tolist()
