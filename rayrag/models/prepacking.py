"""Linear layers whose weights are laid out for oneDNN once, and not again at every call."""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_MOST_BYTES = 1 << 30  # the layout is a second copy of the weights
_LEAST_WEIGHTS = 1 << 16
_USUAL_ROWS = 256


def prepack(model: Any) -> Any:
    """For inference. Anywhere but on an x86 CPU, the model stays as it is."""
    layers = [layer for layer in model.modules() if type(layer).__name__ in ("Linear", "Conv1D")]
    layers = [layer for layer in layers if layer.weight.numel() >= _LEAST_WEIGHTS and _can_prepack(layer.weight)]
    if sum(layer.weight.nbytes for layer in layers) <= _MOST_BYTES:
        for layer in layers:  # GPT-2's Conv1D is a linear layer with its weight transposed
            layer.forward = linear_map(
                layer.weight if isinstance(layer, torch.nn.Linear) else layer.weight.T, layer.bias
            )
        for block in model.modules():  # BERT's and RoBERTa's
            if type(getattr(block, "intermediate_act_fn", None)).__name__ == "GELUActivation" and block.dense in layers:
                block.forward = partial(block.dense.forward, then="gelu")
    return model


def linear_map(weight: torch.Tensor, bias: torch.Tensor | None = None) -> Callable[[torch.Tensor], torch.Tensor]:
    if not _can_prepack(weight):
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    return partial(_linear, torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), _USUAL_ROWS), bias)


def _can_prepack(weight: torch.Tensor) -> bool:
    if not (
        weight.is_cpu and platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    ):
        return False
    return weight.dtype == torch.float32 or (
        weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, states: torch.Tensor, then: str = "none") -> Any:
    return torch.ops.mkldnn._linear_pointwise.default(states, weight, bias, then, [], "none" if then == "gelu" else "")
