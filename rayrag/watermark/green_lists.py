"""transformers' `lefthash` scheme: the previous token and the key choose the green part of the vocabulary."""

from functools import lru_cache

import numpy as np
import torch

from rayrag.config.schema import WatermarkConfig
from rayrag.storage.arrays import Array
from rayrag.watermark.spec import read_key

_CACHE_BYTES = 1 << 29  # every list of GPT-2, or 28,000 of Qwen's


class GreenLists:
    def __init__(self, spec: WatermarkConfig) -> None:
        assert spec.vocab_size
        self.spec = spec
        self.vocab_size = spec.vocab_size
        self._key = read_key(spec)
        self.after = lru_cache(8 * _CACHE_BYTES // spec.vocab_size)(self._draw)

    def favour(self, logits: torch.Tensor, previous: torch.Tensor, rows: list[int]) -> torch.Tensor:
        """Adds delta to the green logits of these rows, in place. `previous` has each row's last token."""
        if rows:
            packed = torch.from_numpy(np.stack([self.after(token) for token in previous[rows].tolist()]))
            bits = (1 << torch.arange(8, device=logits.device)).to(torch.uint8)
            width = min(self.vocab_size, logits.shape[1])
            is_green = (packed.to(logits.device)[:, :, None] & bits).flatten(1)[:, :width] != 0
            logits[rows, :width] += self.spec.delta * is_green
        return logits

    def _draw(self, previous: int) -> Array:
        """One bit a token, lowest first. Always drawn on the CPU: a GPU's generator gives other lists."""
        stream = torch.Generator("cpu").manual_seed(self._key * previous % (2**64 - 1))
        order = torch.randperm(self.vocab_size, generator=stream, device="cpu").numpy()
        is_green = np.zeros(self.vocab_size, bool)
        is_green[order[: int(self.vocab_size * self.spec.gamma)]] = True
        return np.packbits(is_green, bitorder="little")
