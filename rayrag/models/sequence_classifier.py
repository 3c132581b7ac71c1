"""Logits for texts or pairs of texts: the common part of cross-encoders and classifier detectors."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from rayrag.config.schema import ModelConfig
from rayrag.models.batching import TOKEN_BUDGETS, token_batches
from rayrag.models.loading import in_float32, load_pretrained
from rayrag.models.packing import can_pack, packed_logits
from rayrag.models.prepacking import prepack


def encode(tokenizer: Any, texts: Sequence[str], questions: Sequence[str] | None, limit: int, **more: Any) -> Any:
    columns = [list(texts)] if questions is None else [list(questions), list(texts)]
    return tokenizer(*columns, truncation=True, max_length=min(limit, tokenizer.model_max_length), **more)


class SequenceClassifier:
    def __init__(self, config: ModelConfig, max_tokens: int) -> None:
        self._model, self._tokenizer = load_pretrained(AutoModelForSequenceClassification, config)
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.Linear) and layer.out_features == self._model.config.num_labels:
                in_float32(layer)
        prepack(self._model)
        self._max_tokens = max_tokens

    @torch.inference_mode()
    def logits(self, texts: Sequence[str], questions: Sequence[str] | None) -> torch.Tensor:
        """One float64 row per text."""
        logits = torch.empty(len(texts), self._model.config.num_labels, dtype=torch.float64)
        if not texts:
            return logits
        encoded = encode(self._tokenizer, texts, questions, self._max_tokens)
        device = self._model.device
        for batch in token_batches([len(ids) for ids in encoded["input_ids"]], TOKEN_BUDGETS[device.type]):
            rows = {name: [column[position] for position in batch] for name, column in encoded.items()}
            inputs = self._tokenizer.pad(rows, return_tensors="pt").to(device)
            is_packed = can_pack(self._model) and self._tokenizer.padding_side == "right"
            output = packed_logits(self._model, inputs) if is_packed else self._model(**inputs).logits
            logits[batch] = output.to("cpu", torch.float64)
        return logits
