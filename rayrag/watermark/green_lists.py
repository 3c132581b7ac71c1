"""transformers' `lefthash` scheme: the previous token and the key choose the green part of the vocabulary."""

from functools import lru_cache

import numba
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
        seed = self._key * previous % (2**64 - 1) % 2**32  # torch's CPU generator takes the low 32 bits
        return _shuffled_bits(seed, self.vocab_size, int(self.vocab_size * self.spec.gamma))


@numba.njit("uint8[:](int64, int64, int64)", cache=True, nogil=True)
def _shuffled_bits(seed: int, size: int, count: int) -> Array:
    """The first `count` of `torch.randperm(size)` on a CPU generator, as one bit a token, lowest first.

    A GPU's generator gives other lists. The shuffle settles one place a step, so it can stop at `count`.
    """
    np.random.seed(seed)  # numba's own Mersenne Twister, of which each thread has one
    order, bits = np.arange(size, dtype=np.uint32), np.zeros((size + 7) // 8, np.uint8)
    for place in range(count):
        other = place + np.uint32(np.random.randint(0, 2**32)) % np.uint32(size - place)
        token, order[other] = order[other], order[place]
        bits[token >> 3] |= 1 << (token & 7)
    return bits
