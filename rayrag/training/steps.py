"""A classifier, and the optimiser's step on one batch."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, get_linear_schedule_with_warmup

from rayrag.config.schema import DetectorConfig, TrainingConfig
from rayrag.detection.losses import cross_entropy, positive_unlabelled
from rayrag.models.encoding import encode, padded
from rayrag.models.loading import load_pretrained
from rayrag.models.packing import can_pack, packed_logits
from rayrag.training.recipe import Batch


class Learner:
    def __init__(
        self, config: TrainingConfig, base: DetectorConfig, steps: int, in_bfloat16: bool, device: torch.device
    ) -> None:
        self._config, self._llm_label, self._in_bfloat16, self._device = config, base.llm_label, in_bfloat16, device
        labels = {label: "llm" if label == base.llm_label else "human" for label in (0, 1)}
        names: dict[str, Any] = {"id2label": labels, "label2id": {name: label for label, name in labels.items()}}
        self.model, self.tokenizer = load_pretrained(
            AutoModelForSequenceClassification, base, device=device, new_head=True, **names
        )
        _freeze_lower_layers(self.model.train(config.dropout), config.top_layers)
        self.trained = {name: weights for name, weights in self.model.named_parameters() if weights.requires_grad}
        self.optimizer = torch.optim.AdamW(self.trained.values(), config.learning_rate, weight_decay=0.0, fused=True)
        self.schedule = get_linear_schedule_with_warmup(self.optimizer, int(config.warmup * steps), steps)
        dtype = torch.bfloat16 if in_bfloat16 else torch.float32
        is_packed = self.tokenizer.padding_side == "right" and can_pack(self.model, dtype)
        self.forward: Any = _Logits(self.model, is_packed)
        """A module, which several workers wrap to share its gradients."""

    def step(
        self,
        batch: Batch,
        rank: int = 0,
        workers: int = 1,
        summed: Callable[[torch.Tensor], torch.Tensor] = lambda x: x,
    ) -> float:
        """This worker's part of the batch's loss. `summed` adds up over the workers."""
        mine, is_llm = slice(rank, None, workers), [example.is_llm for example in batch]
        questions = [example.question for example in batch] if self._config.use_question else None
        encoded = encode(self.tokenizer, [example.text for example in batch], questions, self._config.max_tokens)
        inputs = padded(self.tokenizer, encoded, range(len(batch))[mine])
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bfloat16):
            logits = self.forward(inputs).float()
        log_odds = (logits[:, 1] - logits[:, 0]) * (1 if self._llm_label else -1)
        loss = cross_entropy(log_odds, is_llm, mine)
        if self._config.loss == "mpu":
            loss = loss + positive_unlabelled(log_odds, is_llm, list(map(len, encoded["input_ids"])), mine, summed)
        # DDP averages over the workers; the sum is wanted, whatever their shares of the batch.
        (loss * workers).backward()
        torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return loss.item()


class _Logits(torch.nn.Module):
    def __init__(self, model: Any, is_packed: bool) -> None:
        super().__init__()
        self.model, self._is_packed = model, is_packed

    def forward(self, inputs: dict[str, torch.Tensor]) -> Any:
        if self._is_packed:
            return packed_logits(self.model, inputs)
        return self.model(**{name: column.to(self.model.device) for name, column in inputs.items()}).logits


def _freeze_lower_layers(model: Any, top_layers: int | None) -> None:
    if top_layers is None:
        return
    stack = max((part for part in model.modules() if isinstance(part, torch.nn.ModuleList)), key=len)
    model.base_model.requires_grad_(False)
    stack[-top_layers:].requires_grad_(True)
