"""The exact top k by dot product over float16 vectors, on a CPU or a GPU.

A fast matrix product finds every row that its rounding error could put in the top k. Those few are then scored
in float64, so a passage gets the same score in any shard, in a delta and on any device.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import torch

from rayrag.models.prepacking import linear_map
from rayrag.retrieval.dense import Vectors
from rayrag.retrieval.parts import Found, joined
from rayrag.storage.arrays import Array

_QUERIES_AT_ONCE = 1024
_BLOCK_ROWS = {"cpu": 4096, "cuda": 262_144}
_PAIRS_AT_ONCE = {"cpu": 512, "cuda": 32_768}
_GROUP_ROWS = 64
_SPARE_GPU_BYTES = 4 << 30


def has_room(device: str, size: int) -> bool:
    """Whether it is a GPU that can take that many more bytes."""
    return device != "cpu" and torch.cuda.mem_get_info(device)[0] > size + _SPARE_GPU_BYTES


class ExactSearch:
    def __init__(self, vectors: Vectors, device: str = "cpu") -> None:
        """Shards stay on a GPU while it has room. The others are copied there block by block at each search."""
        self._device = torch.device(device)
        self._shards = {}
        for number, array in vectors.items():
            with warnings.catch_warnings(action="ignore"):  # that the array is read-only
                shard = torch.as_tensor(array)
            self._shards[number] = shard.to(device) if has_room(device, array.nbytes) else shard

    def top(self, queries: Array, k: int) -> Found:
        many = []
        for first in range(0, len(queries) if any(map(len, self._shards.values())) else 0, _QUERIES_AT_ONCE):
            some = queries[first : first + _QUERIES_AT_ONCE]
            found = self.scored(some, *self._candidates(torch.tensor(some, device=self._device), k))
            many.append(found._replace(query=found.query + first))
        return joined(many)

    def scored(self, queries: Array, query: Array, place: Array) -> Found:
        order = np.argsort(place)
        query, place = query[order], place[order]
        vectors = torch.tensor(queries, device=self._device, dtype=torch.float64)
        scores, step = [torch.zeros(0, device=self._device)], _PAIRS_AT_ONCE[self._device.type]
        numbers, starts, counts = np.unique(place >> 32, return_index=True, return_counts=True)
        for number, start, end in zip(numbers.tolist(), starts, starts + counts, strict=True):
            for pairs in (slice(at, min(at + step, end)) for at in range(start, end, step)):
                rows = self._shards[number][torch.from_numpy(place[pairs] & 0xFFFFFFFF)].to(self._device)
                scores.append((rows.double() * vectors[torch.from_numpy(query[pairs])]).sum(dim=1).float())
        return Found(query, place, torch.cat(scores).cpu().numpy())

    def _candidates(self, queries: torch.Tensor, k: int) -> tuple[Array, Array]:
        dtype = torch.float16 if self._device.type == "cuda" else torch.float32
        # Sums are in float32 either way; a GPU then rounds them, and perhaps its partial sums, to float16.
        relative_error = queries.shape[1] * torch.finfo(torch.float32).eps + 2 * torch.finfo(dtype).eps
        error_per_norm = relative_error * queries.float().norm(dim=1)
        against_queries = linear_map(queries.to(dtype))
        best = torch.zeros(len(queries), 0, device=self._device)
        kept = []
        for first, block in self._blocks():
            block = block.to(self._device, dtype)
            error = error_per_norm * torch.linalg.vector_norm(block, dim=1).max()
            # Only a group's peak is compared. Each peak is a distinct row's score, so k of them give a floor.
            size = _GROUP_ROWS if best.shape[1] == k and not len(block) % _GROUP_ROWS else 1
            scores = against_queries(block).view(-1, size, len(queries))
            peaks = scores.amax(dim=1).float()
            best = torch.cat([best, (peaks - error).T], dim=1)
            best = best.topk(min(k, best.shape[1]), sorted=False).values
            needed = best.amin(dim=1) - error
            group, query = (peaks >= needed).nonzero(as_tuple=True)
            values = scores[group, :, query].float()
            at, inner = (values >= needed[query, None]).nonzero(as_tuple=True)
            kept.append((query[at], first + group[at] * size + inner, values[at, inner] + error[query[at]]))
        query, place, highest = map(torch.cat, zip(*kept, strict=True))
        reaches = highest >= best.amin(dim=1)[query]
        return query[reaches].cpu().numpy(), place[reaches].cpu().numpy()

    def _blocks(self) -> Iterator[tuple[int, torch.Tensor]]:
        """With the place of each one's first row. The very first is small, as all its scores are compared."""
        size = _BLOCK_ROWS["cpu"]
        for number, shard in self._shards.items():
            start = 0
            while left := len(shard) - start:
                count = min(size, left - left % _GROUP_ROWS if left > _BLOCK_ROWS["cpu"] else left)
                yield number << 32 | start, shard[start : start + count]
                start, size = start + count, _BLOCK_ROWS[self._device.type]
