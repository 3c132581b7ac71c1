"""An encoder-decoder model run by transformers, such as DIPPER, BART or T5."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM

from rayrag.config.schema import GeneratorConfig
from rayrag.generation.protocol import Request
from rayrag.generation.sampling import SeededSampler
from rayrag.models.batching import token_batches
from rayrag.models.loading import load_pretrained
from rayrag.models.prepacking import prepack

_TOKEN_BUDGETS = {"cpu": 8192, "cuda": 16384}
_T5_WINDOW = 512  # T5 states no limit, and was trained on this many


class Seq2SeqGenerator:
    """At temperature 0 it decodes as the checkpoint says, which may be a beam search. A long input is cut."""

    def __init__(self, config: GeneratorConfig) -> None:
        self._config = config
        self._model, self._tokenizer = load_pretrained(
            AutoModelForSeq2SeqLM, config, tokenizer=config.options.get("tokenizer")
        )
        prepack(self._model)
        self._model.generation_config.max_length = None
        self._window = getattr(self._model.config, "max_position_embeddings", _T5_WINDOW)

    def generate(self, requests: Sequence[Request]) -> list[str]:
        replies = [""] * len(requests)
        for kind in {(request.max_new_tokens, request.temperature > 0) for request in requests}:
            group = [at for at, r in enumerate(requests) if (r.max_new_tokens, r.temperature > 0) == kind]
            texts = [requests[at].prompt for at in group]
            prompts = self._tokenizer(texts, truncation=True, max_length=self._window)["input_ids"]
            for batch in token_batches([len(p) + kind[0] for p in prompts], _TOKEN_BUDGETS[self._model.device.type]):
                written = self._complete([prompts[at] for at in batch], [requests[group[at]] for at in batch])
                for at, text in zip(batch, written, strict=True):
                    replies[group[at]] = text
        return replies

    @torch.inference_mode()
    def _complete(self, prompts: list[list[int]], requests: list[Request]) -> list[str]:
        settings: dict[str, Any] = {"do_sample": False, "max_new_tokens": requests[0].max_new_tokens}
        settings |= self._config.options.get("generate", {})
        if requests[0].temperature > 0:
            settings |= {"num_beams": 1, "logits_processor": SeededSampler(requests, self._config).for_generate(1)}
        inputs = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._model.device)
        return list(self._tokenizer.batch_decode(self._model.generate(**inputs, **settings), skip_special_tokens=True))
