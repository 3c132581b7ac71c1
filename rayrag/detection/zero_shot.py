"""Detectors that need no training: how probable a language model finds a text.

With p the scoring model and q the reference model, which may be the same, each position t of a text x has
ln p(x_t), and the mean and variance of ln p(v) when v is drawn from q.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

import torch
from transformers import AutoModelForCausalLM

from rayrag.config.schema import DetectorConfig
from rayrag.errors import UserError
from rayrag.models.batching import token_batches
from rayrag.models.cores import in_teams
from rayrag.models.loading import load_pretrained
from rayrag.models.prepacking import prepack

# Logits take far more memory than the model's activations, so they bound a batch, and a step within it.
_LOGITS_PER_BATCH = {"cpu": 1 << 25, "cuda": 1 << 29}
_LOGITS_PER_STEP = {"cpu": 1 << 19, "cuda": 1 << 26}

# From the sums over a text's positions, and their number.
_CRITERIA: dict[str, Callable[[float, float, float, int], float]] = {
    "log-likelihood": lambda actual, mean, variance, count: actual / count,
    "fast-detectgpt": lambda actual, mean, variance, count: (actual - mean) / math.sqrt(max(variance, 1e-12)),
    # Negated, as Binoculars' own ratio falls with "LLM-written".
    "binoculars": lambda actual, mean, variance, count: -actual / min(mean, -1e-12),
}
_NOTHING_TO_SCORE = {"log-likelihood": -10.0, "fast-detectgpt": 0.0, "binoculars": -1.0}


class ZeroShotDetector:
    def __init__(self, config: DetectorConfig) -> None:
        self._kind = config.kind
        self._model, self._tokenizer = load_pretrained(AutoModelForCausalLM, config)
        self._reference = prepack(self._model)
        if config.reference_model:
            other = replace(config, model=config.reference_model, revision=config.reference_revision)
            self._reference, tokenizer = load_pretrained(AutoModelForCausalLM, other)
            prepack(self._reference)
            probe = "Two tokenizers agree, or don't: 1,234 na\xefve\n  tests."
            if tokenizer(probe)["input_ids"] != self._tokenizer(probe)["input_ids"]:
                raise UserError(f"{config.model} and {config.reference_model} must share a tokenizer")
        windows = (getattr(m.config, "max_position_embeddings", None) for m in (self._model, self._reference))
        self._max_tokens = min([config.max_tokens, *filter(None, windows)])

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        rows = self._tokenizer(list(texts), truncation=True, max_length=self._max_tokens)["input_ids"] if texts else []
        scores = [_NOTHING_TO_SCORE[self._kind]] * len(rows)
        scorable = [at for at, row in enumerate(rows) if len(row) > 1]
        budget = _LOGITS_PER_BATCH[self._model.device.type] // self._model.get_output_embeddings().out_features
        batches = [[scorable[at] for at in b] for b in token_batches([len(rows[at]) for at in scorable], budget)]
        sums = in_teams([self._model, self._reference], self._sums, [[rows[at] for at in batch] for batch in batches])
        for at, (actual, mean, variance) in zip(chain(*batches), chain(*sums), strict=True):
            scores[at] = _CRITERIA[self._kind](actual, mean, variance, len(rows[at]) - 1)
        return scores

    def _sums(self, rows: list[list[int]]) -> list[list[float]]:
        # Padding on the right needs no mask: no real token attends to what comes after it.
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True).to(self._model.device)
        counts = torch.tensor([len(row) - 1 for row in rows], device=ids.device)
        is_real = torch.arange(ids.shape[1] - 1, device=ids.device) < counts[:, None]
        return torch.where(is_real[..., None], self._moments(ids).double(), 0).sum(dim=1).tolist()

    def _moments(self, ids: torch.Tensor) -> torch.Tensor:
        is_same = self._reference is self._model
        logits = self._model(input_ids=ids[:, :-1], use_cache=False).logits.flatten(0, 1)
        drawn = logits if is_same else self._reference(input_ids=ids[:, :-1], use_cache=False).logits.flatten(0, 1)
        width = min(logits.shape[1], drawn.shape[1])  # models of one family pad their vocabularies differently
        targets = ids[:, 1:].reshape(-1, 1)
        moments = torch.zeros(len(targets), 3, device=ids.device)
        step = max(1, _LOGITS_PER_STEP[ids.device.type] // width)
        for rows in (slice(start, start + step) for start in range(0, len(targets), step)):
            log_p = logits[rows, :width].float().log_softmax(dim=1)
            moments[rows, 0] = log_p.gather(1, targets[rows])[:, 0]
            if self._kind != "log-likelihood":
                weighted = (log_p.exp() if is_same else drawn[rows, :width].float().softmax(dim=1)) * log_p
                moments[rows, 1] = mean = weighted.sum(dim=1)
                moments[rows, 2] = (weighted * log_p).sum(dim=1) - mean.square()
        return moments.view(len(ids), -1, 3)
