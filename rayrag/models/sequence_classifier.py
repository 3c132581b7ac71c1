"""Logits for texts or pairs of texts: the common part of cross-encoders and classifier detectors."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from rayrag.config.schema import ModelConfig
from rayrag.errors import UserError
from rayrag.models.batching import TOKEN_BUDGETS, token_batches
from rayrag.models.cores import in_teams
from rayrag.models.encoding import Inputs, encode, padded
from rayrag.models.loading import in_float32, load_pretrained
from rayrag.models.packing import can_pack, packed_logits
from rayrag.models.prepacking import prepack

_TEXTS_AT_ONCE = 4096


class SequenceClassifier:
    def __init__(self, config: ModelConfig, max_tokens: int) -> None:
        self._model, self._tokenizer = load_pretrained(AutoModelForSequenceClassification, config)
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.Linear) and layer.out_features == self._model.config.num_labels:
                in_float32(layer)
        if self._tokenizer.pad_token_id is None:
            raise UserError(f"{config.model} has no padding token, so it cannot score texts in batches")
        prepack(self._model)
        self._max_tokens = max_tokens

    @torch.inference_mode()
    def logits(self, texts: Sequence[str], questions: Sequence[str] | None) -> torch.Tensor:
        """One float64 row per text."""
        logits = torch.empty(len(texts), self._model.config.num_labels, dtype=torch.float64)
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        parts = [slice(start, start + _TEXTS_AT_ONCE) for start in starts]
        outputs: list[tuple[list[int], torch.Tensor]] = []
        # The next texts are tokenised while a GPU works on these, and nothing is fetched from it until the end.
        with ThreadPoolExecutor(1) as ahead:
            prepared = ahead.map(lambda part: self._batches(texts[part], questions and questions[part]), parts)
            for start, batches in zip(starts, prepared, strict=True):
                found = in_teams([self._model], self._forward, [inputs for _, inputs in batches])
                outputs += zip(([start + at for at in batch] for batch, _ in batches), found, strict=True)
        for positions, output in outputs:
            logits[positions] = output.to("cpu", torch.float64)
        return logits

    def _batches(self, texts: Sequence[str], questions: Sequence[str] | None) -> list[tuple[list[int], Inputs]]:
        encoded = encode(self._tokenizer, texts, questions, self._max_tokens)
        batches = token_batches(list(map(len, encoded["input_ids"])), TOKEN_BUDGETS[self._model.device.type])
        return [(batch, padded(self._tokenizer, encoded, batch)) for batch in batches]

    def _forward(self, inputs: Inputs) -> Any:
        if can_pack(self._model, self._model.dtype) and self._tokenizer.padding_side == "right":
            return packed_logits(self._model, inputs)
        return self._model(**{name: column.to(self._model.device) for name, column in inputs.items()}).logits
