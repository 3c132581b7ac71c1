"""A fine-tuned classifier as a detector, with the n-gram model that its folder may hold."""

from collections.abc import Sequence

import torch

from rayrag.config.schema import DetectorConfig
from rayrag.detection.ngrams import NGRAMS, ngram_log_odds
from rayrag.models.checkpoint import model_folder
from rayrag.models.sequence_classifier import SequenceClassifier
from rayrag.storage.arrays import map_array


class ClassifierDetector:
    def __init__(self, config: DetectorConfig) -> None:
        assert config.llm_label is not None
        self._classifier = SequenceClassifier(config, config.max_tokens)
        self._llm_label = config.llm_label
        ngrams = model_folder(config.model, config.revision) / NGRAMS
        self._ngrams = map_array(ngrams) if ngrams.exists() else None

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        logits = self._classifier.logits(texts, questions)
        log_odds = logits[:, self._llm_label] - logits[:, 1 - self._llm_label]
        if self._ngrams is not None and texts:
            log_odds = (log_odds + torch.from_numpy(ngram_log_odds(self._ngrams, texts))) / 2
        return log_odds.sigmoid().tolist()
