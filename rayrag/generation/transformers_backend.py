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
from rayrag.models.cores import in_teams, team_count
from rayrag.models.loading import load_pretrained
from rayrag.models.prepacking import prepack
from rayrag.watermark.green_lists import GreenLists

_TOKEN_BUDGETS = {"cpu": 24576, "cuda": 32768}
_ROWS_PER_TEAM = 12  # each team reads all of the weights at every step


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

    def _complete(self, prompts: list[list[int]], requests: list[Request]) -> list[str]:
        replies = self._decode(prompts, requests) if self._decodes_itself else self._generate(prompts, requests)
        self.usage.update(prompt_tokens=sum(map(len, prompts)), completion_tokens=sum(map(len, replies)))
        return [
            self._text(p if r.continues else [], reply) for p, r, reply in zip(prompts, requests, replies, strict=True)
        ]

    def _decode(self, prompts: list[list[int]], requests: list[Request]) -> list[list[int]]:
        def decode(share: slice) -> list[list[int]]:
            draw = self._sampler(requests[share]).draw
            return cpu_decoding.decode(self._model, prompts[share], requests[0].max_new_tokens, self._endings, draw)

        teams = team_count([self._model], len(prompts) // _ROWS_PER_TEAM)
        shares = in_teams([self._model], decode, [slice(first, None, teams) for first in range(teams)], teams)
        return [shares[at % teams][at // teams] for at in range(len(prompts))]

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]], requests: list[Request]) -> list[list[int]]:
        inputs = self._tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        width = inputs["input_ids"].shape[1]
        replies = self._model.generate(
            **inputs.to(self._model.device),
            max_new_tokens=requests[0].max_new_tokens,
            logits_processor=self._sampler(requests).for_generate(width),
        )[:, width:].tolist()
        return [list(itertools.takewhile(lambda token: token not in self._endings, row)) for row in replies]

    def _sampler(self, requests: list[Request]) -> SeededSampler:
        return SeededSampler(requests, self._config, self._endings, self._green_lists)

    def _text(self, before: list[int], reply: list[int]) -> str:
        """Decoded alone, a continuation can lose the space before its first word."""
        start, whole, alone = (
            self._tokenizer.decode(ids, skip_special_tokens=True) for ids in (before, before + reply, reply)
        )
        return str(whole.removeprefix(start) if whole.startswith(start) else alone)
