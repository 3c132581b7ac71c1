"""A model on the Hub or in a folder, found and pinned without loading it."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rayrag.config.schema import ModelConfig
from rayrag.errors import StageError, UserError, first_line
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location

# What transformers reads. A detector folder's own records are left out: they do not change a score.
_WEIGHTS = (".safetensors", ".bin")
_MODEL_FILES = (*_WEIGHTS, ".json", ".txt", ".model", ".jinja", ".npy")
_SMALL_FILES = [f"*{suffix}" for suffix in _MODEL_FILES if suffix not in _WEIGHTS]
_MODULES = "modules.json"  # sentence-transformers lists a model's further layers there, each in a folder like 1_Pooling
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

    @property
    def is_generator(self) -> bool:
        return self.has_head("ForCausalLM") or self.has_head("LMHeadModel") or "text_config" in self.config

    @property
    def is_seq2seq(self) -> bool:
        return bool(self.config.get("is_encoder_decoder")) and not self.has_head("ForSequenceClassification")

    @property
    def vocab_size(self) -> int | None:
        return (self.config.get("text_config") or self.config).get("vocab_size")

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
    layers = [file for name in _layer_folders(folder) for file in (folder / name).files()]
    files = [f for f in (*folder.files(recursive=False), *layers) if f.name.endswith(_MODEL_FILES)]
    contents = fingerprint([(file.name, file.content_hash()) for file in files if file.name not in _RECORDS])
    return Checkpoint(str(folder), contents, (folder / "config.json").read_json(), is_folder=True)


def model_folder(model: str | None, revision: str | None, with_modules: bool = False) -> Path:
    """The model's files on this node, downloaded if need be. Loading from a folder never asks the Hub."""
    assert model is not None
    if is_folder(model):
        return Location.of(model).on_disk(revision or "")
    folder = _hub_config(model, model, revision).parent
    if not _is_whole(folder):
        # Weights come last, so that their presence vouches for the rest. A pickle is the last resort.
        for patterns in (_SMALL_FILES, ["model*.safetensors"], ["pytorch_model*.bin"]):
            _download(model, folder.name, allow_patterns=patterns, ignore_patterns=["*/*"])
            if _has_weights(folder):
                break
    if with_modules and not _has_layers(folder):
        _download(model, folder.name, allow_patterns=["*.json", "[0-9]_*/*"], ignore_patterns=["[!0-9]*/*"])
    return folder


def model_settings(config: ModelConfig) -> dict[str, Any]:
    """Its config.json."""
    return dict(json.loads((model_folder(config.model, config.revision) / "config.json").read_bytes()))


def tokenizer_folder(model: str | None, revision: str | None) -> Path:
    """As `model_folder`, but no weights are fetched from the Hub."""
    assert model is not None
    if is_folder(model):
        return model_folder(model, revision)
    folder = _hub_config(model, model, revision).parent
    if not _has_tokenizer(folder):
        _download(model, folder.name, allow_patterns=_SMALL_FILES, ignore_patterns=["*/*"])
    return folder


def has_modules(checkpoint: Checkpoint) -> bool:
    """Whether it is a sentence-transformers model."""
    if checkpoint.is_folder:
        return (Location.of(checkpoint.model) / _MODULES).is_file()
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return bool(hf_hub_download(checkpoint.model, _MODULES, revision=checkpoint.revision))
    except EntryNotFoundError:
        return False


def _layer_folders(folder: Location) -> list[str]:
    layers = (folder / _MODULES).read_json() if (folder / _MODULES).is_file() else []
    return [layer["path"] for layer in layers if layer["path"] and not layer["type"].endswith("Normalize")]


def _has_layers(folder: Path) -> bool:
    def is_there(layer: Path) -> bool:
        has_weights = any(file.suffix in _WEIGHTS for file in layer.glob("*"))
        return (layer / "config.json").exists() and (has_weights or "Pooling" in layer.name)

    layers = _layer_folders(Location.of(folder))
    return (folder / "sentence_bert_config.json").exists() and all(is_there(folder / name) for name in layers)


def _download(model: str, revision: str, **patterns: Any) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(model, revision=revision, **patterns)
    except OSError as error:
        raise StageError(f"cannot download {model}: {first_line(error):.200}") from None


def is_downloaded(checkpoint: Checkpoint | None) -> bool:
    if checkpoint is None:
        return False
    return checkpoint.is_folder or _is_whole(
        _hub_config(checkpoint.model, checkpoint.model, checkpoint.revision).parent
    )


def _is_whole(folder: Path) -> bool:
    return _has_tokenizer(folder) and _has_weights(folder)


def _has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("tokenizer.json", "vocab.*", "*.model"))


def _has_weights(folder: Path) -> bool:
    def has_shards(name: str) -> bool:
        index = folder / f"{name}.index.json"
        shards = json.loads(index.read_text())["weight_map"].values() if index.exists() else [name]
        return all((folder / shard).exists() for shard in set(shards))

    return has_shards("model.safetensors") or has_shards("pytorch_model.bin")


@cache
def _hub_config(key: str, model: str, revision: str | None) -> Path:
    """The cache comes first: a model that is there needs no network, and does not move under a run."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError

    try:
        found = try_to_load_from_cache(model, "config.json", revision=revision)
        return Path(found if isinstance(found, str) else hf_hub_download(model, "config.json", revision=revision))
    except GatedRepoError:
        cause = "is gated: accept its terms on the Hub, and set HF_TOKEN"
    except (OSError, ValueError) as error:
        cause = f"is no folder, and was not found on the Hub or in its cache ({first_line(error):.300})"
    raise UserError(f"{key}: {model} {cause}")
