"""Sampling in which each row has a random stream of its own, whatever else is in the batch."""

import random
from collections.abc import Sequence

import torch

from rayrag.generation.protocol import Request


class SeededSampler:
    """A logits processor for greedy `generate`: it draws each row's token and rules out all others."""

    def __init__(self, requests: Sequence[Request], prompt_tokens: int, top_p: float, penalty: float) -> None:
        self._streams = [random.Random(request.seed) for request in requests]
        # Small enough that a temperature of 0 picks the likeliest token.
        self._temperatures = torch.tensor([[max(request.temperature, 1e-6)] for request in requests])
        self._prompt_tokens = prompt_tokens
        self._top_p = top_p
        self._presence_penalty = penalty

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._presence_penalty:
            written = input_ids[:, self._prompt_tokens :]
            scores = scores.scatter(1, written, scores.gather(1, written) - self._presence_penalty)
        weights = (scores.float() / self._temperatures.to(scores.device)).softmax(dim=1)
        if self._top_p < 1:
            ranked, order = weights.sort(dim=1, descending=True)
            weights = weights.scatter(1, order, ranked * (ranked.cumsum(dim=1) - ranked < self._top_p))
        cumulative = weights.cumsum(dim=1)
        draws = torch.tensor([[1 - stream.random()] for stream in self._streams], device=scores.device)
        tokens = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
        return torch.full_like(scores, -torch.inf).scatter_(1, tokens, 0.0)
