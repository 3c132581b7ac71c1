"""Linear layers whose weights are laid out for oneDNN once, and not again at every call."""

import platform
from functools import partial
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

_MOST_BYTES = 1 << 30  # the layout is a second copy of the weights
_LEAST_WEIGHTS = 1 << 16
_USUAL_ROWS = 256


def prepack(model: Any) -> Any:
    """For inference. Anywhere but on an x86 CPU, the model stays as it is."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    if model.device.type != "cpu" or not is_x86:
        return model
    dtypes = [torch.float32, *[torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]
    layers = [layer for layer in model.modules() if type(layer) in (torch.nn.Linear, Conv1D)]
    layers = [layer for layer in layers if layer.weight.numel() >= _LEAST_WEIGHTS and layer.weight.dtype in dtypes]
    if sum(layer.weight.nbytes for layer in layers) <= _MOST_BYTES:
        for layer in layers:
            weight = (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).detach().contiguous()
            layer.forward = partial(_linear, torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS), layer.bias)
    return model


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, states: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")
