"""A causal language model run by transformers, on a CPU or a GPU."""

import itertools
from collections import Counter
from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM, GenerationConfig

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import UserError
from rayrag.generation import cpu_decoding
from rayrag.generation.protocol import Request
from rayrag.generation.sampling import SeededSampler
from rayrag.models.batching import token_batches
from rayrag.models.loading import load_pretrained
from rayrag.models.prepacking import prepack
from rayrag.watermark.green_lists import GreenLists

_TOKEN_BUDGETS = {"cpu": 24576, "cuda": 32768}


class TransformersGenerator:
    def __init__(self, config: GeneratorConfig) -> None:
        self._config = config
        self._model, self._tokenizer = load_pretrained(AutoModelForCausalLM, config)
        self._green_lists = GreenLists(config.watermark) if config.watermark else None
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        # The checkpoint's own sampling defaults, such as a repetition penalty, must not apply unasked.
        self._model.generation_config = GenerationConfig(
            eos_token_id=self._model.generation_config.eos_token_id, pad_token_id=self._tokenizer.pad_token_id
        )
        endings = self._model.generation_config.eos_token_id
        self._endings: list[int] = [endings] if isinstance(endings, int) else endings or []
        self.usage: Counter[str] = Counter()
        self._decodes_itself = cpu_decoding.prepare(prepack(self._model))

    def generate(self, requests: Sequence[Request]) -> list[str]:
        prompts = [self._encode(request) for request in requests]
        lengths = [len(p) + request.max_new_tokens for p, request in zip(prompts, requests, strict=True)]
        replies = [""] * len(requests)
        for limit in {request.max_new_tokens for request in requests}:
            group = [at for at, request in enumerate(requests) if request.max_new_tokens == limit]
            for batch in token_batches([lengths[at] for at in group], _TOKEN_BUDGETS[self._model.device.type]):
                members = [group[at] for at in batch]
                texts = self._complete([prompts[at] for at in members], [requests[at] for at in members])
                for at, text in zip(members, texts, strict=True):
                    replies[at] = text
        return replies

    def _encode(self, request: Request) -> list[int]:
        text = request.prompt
        if is_chat := bool(self._tokenizer.chat_template) and not request.continues:
            text = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": text}],
                add_generation_prompt=True,
                tokenize=False,
                **self._config.options.get("chat_template_kwargs", {}),
            )
        ids: list[int] = self._tokenizer(text, add_special_tokens=not is_chat)["input_ids"]
        window = getattr(self._model.config, "max_position_embeddings", None)
        if window and len(ids) + request.max_new_tokens > window:
            raise UserError(
                f"{self._config.model} takes {window} tokens, but a prompt has {len(ids)} and the reply up to "
                f"{request.max_new_tokens}. Lower context_passages or max_new_tokens"
            )
        return ids

    @torch.inference_mode()
    def _complete(self, prompts: list[list[int]], requests: list[Request]) -> list[str]:
        sampler = SeededSampler(requests, self._config, self._endings, self._green_lists)
        limit = requests[0].max_new_tokens
        if self._decodes_itself:
            replies = cpu_decoding.decode(self._model, prompts, limit, self._endings, sampler.draw)
        else:
            inputs = self._tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
            width = inputs["input_ids"].shape[1]
            settings = {"max_new_tokens": limit, "logits_processor": sampler.for_generate(width)}
            replies = self._model.generate(**inputs.to(self._model.device), **settings)[:, width:].tolist()
            replies = [list(itertools.takewhile(lambda token: token not in self._endings, row)) for row in replies]
        self.usage.update(prompt_tokens=sum(map(len, prompts)), completion_tokens=sum(map(len, replies)))
        return [
            self._text(p if r.continues else [], reply) for p, r, reply in zip(prompts, requests, replies, strict=True)
        ]

    def _text(self, before: list[int], reply: list[int]) -> str:
        """Decoded alone, a continuation can lose the space before its first word."""
        start, whole, alone = (
            self._tokenizer.decode(ids, skip_special_tokens=True) for ids in (before, before + reply, reply)
        )
        return str(whole.removeprefix(start) if whole.startswith(start) else alone)
