"""transformers models on the device at hand."""

from typing import Any, cast

import torch
import transformers

from rayrag.config.schema import ModelConfig
from rayrag.errors import UserError
from rayrag.models.checkpoint import model_settings, tokenizer_folder
from rayrag.models.pickles import weights_folder
from rayrag.models.precision import cpu_dtype, gpu_dtype


def load_pretrained(
    auto_class: Any,
    config: ModelConfig,
    device: torch.device | None = None,
    tokenizer: str | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """The model, ready for inference, and its tokenizer. `tokenizer` names another model's, for one that has none."""
    transformers.logging.disable_progress_bar()
    folder = weights_folder(config)
    settings = model_settings(config)
    if settings.get("auto_map") and settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise UserError(f"{config.model} needs code of its own, which rayrag does not run. Wrap it in a plugin")
    model = auto_class.from_pretrained(folder, dtype=torch_dtype(config.dtype), trust_remote_code=False, **options)
    model = model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    return model, load_tokenizer(tokenizer or str(folder), None)


def load_tokenizer(model: str | None, revision: str | None) -> Any:
    return transformers.AutoTokenizer.from_pretrained(tokenizer_folder(model, revision), trust_remote_code=False)


def torch_dtype(name: str) -> torch.dtype:
    if name == "auto":
        name = gpu_dtype(torch.cuda.get_device_capability()[0]) if torch.cuda.is_available() else cpu_dtype()
    return cast(torch.dtype, getattr(torch, name))


def in_float32(layer: torch.nn.Linear) -> torch.nn.Linear:
    """For a model's last layer. In bfloat16, logits near 8 come in steps of 1/16, and similar texts would tie."""
    layer.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(),))
    return layer.float()
