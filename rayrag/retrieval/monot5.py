"""Reranking with MonoT5: the log-probability that its first word is "true" rather than "false"."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSeq2SeqLM

from rayrag.config.schema import RerankerConfig
from rayrag.errors import UserError
from rayrag.models.batching import TOKEN_BUDGETS, token_batches
from rayrag.models.loading import in_float32, load_pretrained


class MonoT5:
    def __init__(self, config: RerankerConfig) -> None:
        self._model, self._tokenizer = load_pretrained(AutoModelForSeq2SeqLM, config)
        answers = self._tokenizer.convert_tokens_to_ids(["\u2581false", "\u2581true"])
        if self._tokenizer.unk_token_id in answers:
            raise UserError(f"reranker: {config.model} has no tokens for true and false, so it is no MonoT5")
        two_words = torch.nn.Linear(self._model.lm_head.in_features, 2, bias=False)
        two_words.weight = torch.nn.Parameter(self._model.lm_head.weight.detach()[answers])
        self._model.lm_head = in_float32(two_words)
        self._cue = self._tokenizer("Relevant:")["input_ids"]
        self._room = max(1, config.max_tokens - len(self._cue))

    @torch.inference_mode()
    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        """A long passage is cut, and the closing cue is kept."""
        if not passages:
            return []
        texts = [f"Query: {query} Document: {passage}" for query, passage in zip(queries, passages, strict=True)]
        heads = self._tokenizer(texts, add_special_tokens=False, truncation=True, max_length=self._room)["input_ids"]
        rows = [head + self._cue for head in heads]
        device = self._model.device
        scores = torch.empty(len(rows), dtype=torch.float64)
        for batch in token_batches(list(map(len, rows)), TOKEN_BUDGETS[device.type]):
            inputs = self._tokenizer.pad({"input_ids": [rows[at] for at in batch]}, return_tensors="pt").to(device)
            start = torch.full((len(batch), 1), self._model.config.decoder_start_token_id, device=device)
            logits = self._model(**inputs, decoder_input_ids=start, use_cache=False).logits[:, 0]
            scores[batch] = logits.to("cpu", torch.float64).log_softmax(dim=1)[:, 1]
        return scores.tolist()
