"""Weights in PyTorch's own format are a pickle, and a pickle is loaded only when asked for."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import httpx

from rayrag.config.schema import ModelConfig
from rayrag.errors import UserError
from rayrag.models.checkpoint import Checkpoint, is_downloaded, model_folder
from rayrag.storage.location import Location


def weights_folder(config: ModelConfig, with_modules: bool = False) -> Path:
    """For whatever loads a model."""
    folder = model_folder(config.model, config.revision, with_modules)
    if not config.allow_pickle:
        _refuse_pickles("allow_pickle", config.model, _names_in(Location.of(folder)))
    return folder


def check_weights(key: str, checkpoint: Checkpoint) -> None:
    """The same refusal, before long work. If the Hub does not answer, it is left to the loading."""
    if checkpoint.is_folder:
        names = _names_in(Location.of(checkpoint.model))
    elif is_downloaded(checkpoint):
        names = _names_in(Location.of(model_folder(checkpoint.model, checkpoint.revision)))
    else:
        from huggingface_hub import list_repo_files

        try:
            names = list_repo_files(checkpoint.model, revision=checkpoint.revision)
        except OSError, httpx.HTTPError:
            return
    _refuse_pickles(f"{key}.allow_pickle", checkpoint.model, names)


def _names_in(folder: Location) -> list[str]:
    return [os.path.relpath(file.path, folder.path) for file in folder.files()]


def _refuse_pickles(setting: str, model: str | None, names: Iterable[str]) -> None:
    """sentence-transformers keeps further layers in folders like 2_Dense."""
    files = [path for path in map(PurePosixPath, names) if len(path.parts) == 1 or str(path)[0].isdigit()]
    safe = {file.parent for file in files if file.match("model*.safetensors")}
    if pickled := next((f for f in files if f.match("pytorch_model*.bin") and f.parent not in safe), None):
        raise UserError(
            f"{model} has its weights only as a pickle ({pickled}), which can run code. "
            f"If you trust its source, set {setting}=true"
        )
