"""Sampling in which each row has a random stream of its own, whatever else is in the batch."""

import random
from collections.abc import Sequence

import torch
from transformers import LogitsProcessorList

from rayrag.config.schema import GeneratorConfig
from rayrag.generation.protocol import Request
from rayrag.watermark.green_lists import GreenLists


class SeededSampler:
    def __init__(
        self,
        requests: Sequence[Request],
        config: GeneratorConfig,
        endings: Sequence[int] = (),
        green_lists: GreenLists | None = None,
    ) -> None:
        self._requests, self._config = requests, config
        self._endings, self._green_lists = list(endings), green_lists
        self._streams = [random.Random(request.seed) for request in requests]
        # Small enough that a temperature of 0 picks the likeliest token.
        self._temperatures = torch.tensor([[max(request.temperature, 1e-6)] for request in requests])

    def draw(self, rows: list[int], tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """The next token of these requests. `tokens` has the last of each prompt, and then the reply so far."""
        requests, config = [self._requests[row] for row in rows], self._config
        if config.presence_penalty:
            logits = logits.scatter(1, tokens[:, 1:], logits.gather(1, tokens[:, 1:]) - config.presence_penalty)
        if self._green_lists:
            self._green_lists.favour(logits, tokens[:, -1], [at for at, r in enumerate(requests) if r.watermark])
        continuing = [at for at, request in enumerate(requests) if request.continues]
        for ending in self._endings if continuing else ():
            logits[continuing, ending] = -torch.inf
        if not any(request.temperature for request in self._requests):
            return logits.argmax(dim=1)
        weights = (logits.float() / self._temperatures[rows].to(logits.device)).softmax(dim=1)
        if config.top_p < 1:
            ranked, order = weights.sort(dim=1, descending=True)
            weights = weights.scatter(1, order, ranked * (ranked.cumsum(dim=1) - ranked < config.top_p))
        cumulative = weights.cumsum(dim=1)
        draws = torch.tensor([[1 - self._streams[row].random()] for row in rows], device=logits.device)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]

    def for_generate(self, prompt_tokens: int) -> LogitsProcessorList:
        """For greedy `generate`: it draws each row's token and rules out all others."""

        def process(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            chosen = self.draw(list(range(len(scores))), input_ids[:, prompt_tokens - 1 :], scores)
            return torch.full_like(scores, -torch.inf).scatter_(1, chosen[:, None], 0.0)

        return LogitsProcessorList([process])
