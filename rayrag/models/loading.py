"""transformers models on the device at hand."""

from typing import Any

import torch
import transformers

from rayrag.config.schema import ModelConfig
from rayrag.models.checkpoint import model_folder
from rayrag.models.precision import cpu_dtype, gpu_dtype


def load_pretrained(
    auto_class: Any, config: ModelConfig, device: torch.device | None = None, **options: Any
) -> tuple[Any, Any]:
    """The model, ready for inference, and its tokenizer."""
    transformers.logging.disable_progress_bar()
    folder = model_folder(config.model, config.revision)
    on_gpu = torch.cuda.is_available()
    dtype = config.dtype
    if dtype == "auto":
        dtype = gpu_dtype(torch.cuda.get_device_capability()[0]) if on_gpu else cpu_dtype()
    model = auto_class.from_pretrained(folder, dtype=getattr(torch, dtype), **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return model.to(device or ("cuda" if on_gpu else "cpu")).eval(), tokenizer
