"""A model on the Hub or in a folder, found and pinned without loading it."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rayrag.errors import UserError, first_line
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location

# What transformers reads. A detector folder's own records are left out: they do not change a score.
_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model", ".jinja")
_RECORDS = ("manifest.json", "detector.json")


@dataclass(frozen=True)
class Checkpoint:
    model: str
    revision: str
    """The commit of a Hub model, or the hash of a folder's contents."""
    config: dict[str, Any]
    is_folder: bool

    @property
    def name(self) -> str:
        """A folder may move without becoming another model."""
        return "folder" if self.is_folder else self.model

    def has_head(self, suffix: str) -> bool:
        return any(name.endswith(suffix) for name in self.config.get("architectures") or [])


def is_folder(model: str) -> bool:
    return "://" in model or model.startswith((".", "/", "~")) or os.path.isdir(model)


def find_checkpoint(key: str, model: str, revision: str | None) -> Checkpoint:
    if not is_folder(model):
        path = _hub_config(key, model, revision)
        return Checkpoint(model, path.parent.name, json.loads(path.read_text()), is_folder=False)
    folder = Location.of(model)
    if not (folder / "config.json").is_file():
        raise UserError(f"{key}: {model} is not a model folder (it has no config.json)")
    files = [f for f in folder.files(recursive=False) if f.name.endswith(_MODEL_FILES)]
    contents = fingerprint([(file.name, file.content_hash()) for file in files if file.name not in _RECORDS])
    return Checkpoint(str(folder), contents, (folder / "config.json").read_json(), is_folder=True)


def pretrained_source(model: str | None, revision: str | None) -> tuple[str, str | None]:
    """The name and revision to hand to `from_pretrained`."""
    assert model is not None
    if is_folder(model):
        return str(Location.of(model).on_disk(revision or "")), None
    return model, revision


@cache
def _hub_config(key: str, model: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError

    try:
        return Path(hf_hub_download(model, "config.json", revision=revision))
    except GatedRepoError:
        cause = "is gated: accept its terms on the Hub, and set HF_TOKEN"
    except (OSError, ValueError) as error:
        cause = f"is no folder, and was not found on the Hub or in its cache ({first_line(error):.120})"
    raise UserError(f"{key}: {model} {cause}")
