"""transformers models on the device at hand."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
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
    new_head: bool = False,
    **options: Any,
) -> tuple[Any, Any]:
    """The model, ready for inference, and its tokenizer. `tokenizer` names another model's, for one that has none."""
    transformers.logging.disable_progress_bar()
    folder = weights_folder(config)
    settings = model_settings(config)
    if settings.get("auto_map") and settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise UserError(f"{config.model} needs code of its own, which rayrag does not run. Wrap it in a plugin")
    with _without_load_report():
        model, found = auto_class.from_pretrained(
            folder, dtype=torch_dtype(config.dtype), trust_remote_code=False, output_loading_info=True, **options
        )
    # transformers fills in random weights with only a warning, which nobody sees in a worker's log.
    body = f"{model.base_model_prefix}."
    if missing := [n for n in found["missing_keys"] if not new_head or (n.startswith(body) and "pooler" not in n)]:
        raise UserError(f"{config.model} lacks {len(missing)} of its weights, such as {min(missing)}")
    model = model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    return model, load_tokenizer(tokenizer or str(folder), None)


@contextmanager
def _without_load_report() -> Iterator[None]:
    """It lists weights that are merely unused. That of a wrong shape stays, as transformers' error refers to it."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in record.getMessage() or "MISMATCH" in record.getMessage()

    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)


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
