"""The watermark as a logits processor of vLLM, which imports this module itself."""

from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from rayrag.config.schema import WatermarkConfig
from rayrag.watermark.green_lists import GreenLists


class WatermarkProcessor(LogitsProcessor):
    """A request asks for it with its spec in `extra_args`. One engine has one spec."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._is_marked = np.zeros(req_states.max_num_reqs, bool)
        self._lists: GreenLists | None = None

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        spec = (sampling_params.extra_args or {}).get("watermark")
        if spec and not self._lists:
            self._lists = GreenLists(WatermarkConfig(**spec))
        self._is_marked[req_idx] = bool(spec)
        return bool(spec)

    def apply(self, logits: torch.Tensor, ctx: Any) -> torch.Tensor:
        if not self._lists or not self._is_marked[ctx.idx_mapping_np].any():
            return logits
        rows = self._is_marked[ctx.expanded_idx_mapping.cpu().numpy()].nonzero()[0].tolist()
        return self._lists.favour(logits, ctx.input_ids, rows)
