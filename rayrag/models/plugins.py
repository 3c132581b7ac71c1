"""A user's own class, named as `package.module:Name` or `path/to/file.py:Name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from rayrag.config.schema import ModelConfig
from rayrag.errors import UserError
from rayrag.hashing import fingerprint


def find_plugin(key: str, plugin: str) -> tuple[str, str]:
    """The reference in a form that works from any folder, and the hash of its file."""
    module, _, name = plugin.rpartition(":")
    if not module:
        raise UserError(f"{key}: write the plugin as package.module:Name or path/to/file.py:Name")
    if module.endswith(".py"):
        path = Path(module).expanduser().absolute()
        module = str(path)
    else:
        try:
            spec = importlib.util.find_spec(module)
        except ImportError:
            spec = None
        path = Path(spec.origin if spec and spec.origin else module)
    if not path.is_file():
        raise UserError(f"{key}: cannot find {module}")
    try:
        _import(module, name)
    except Exception as error:
        raise UserError(f"{key}: cannot import {plugin}: {error!r}") from None
    return f"{module}:{name}", fingerprint(name, path.read_bytes().hex())


def load_plugin(config: ModelConfig) -> Any:
    assert config.plugin is not None
    return import_plugin(config.plugin)(**config.options)


def import_plugin(plugin: str) -> Any:
    module, _, name = plugin.rpartition(":")
    return _import(module, name)


def _import(module: str, name: str) -> Any:
    if not module.endswith(".py"):
        return getattr(importlib.import_module(module), name)
    spec = importlib.util.spec_from_file_location(f"rayrag_plugin_{fingerprint(module)}", module)
    assert spec and spec.loader
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return getattr(loaded, name)
