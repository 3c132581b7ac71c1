"""Multiscale positive-unlabelled training (Tian et al. 2024). A short LLM text may be one that a person could
have written, so it counts as unlabelled, with a prior that depends on length."""

import random
import re
from functools import cache

import numpy as np

from rayrag.corpus.sentences import sentence_windows

SHORT_TOKENS = 55
WEIGHT = 0.4
_STEP_DOWN = 0.2
_DROPPED_SENTENCES = 0.25


@cache
def prior(tokens: int) -> float:
    """One less the mean end, as a share of `tokens`, of a walk from 0 that is clipped to 0..tokens."""
    if tokens < 3:
        return _STEP_DOWN
    chances = np.zeros(tokens + 1)
    chances[0] = 1
    for _ in range(tokens):
        down, up = _STEP_DOWN * chances, (1 - _STEP_DOWN) * chances
        chances = np.append(down[1:], up[-1]) + np.append(down[0], up[:-1])
    return float(1 - chances @ np.arange(tokens + 1) / tokens)


def drop_sentences(text: str, stream: random.Random) -> str:
    tidy = re.sub(r" (?=[,.;:!?](?: |$))", "", " ".join(text.split()))
    return " ".join(s for s in sentence_windows(tidy, 1) if stream.random() >= _DROPPED_SENTENCES) or tidy
