"""Packages that only some features need."""

import importlib.util

from rayrag.errors import UserError


def require_extra(feature: str, module: str, extra: str) -> None:
    """pip reads an extra from the installed rayrag, however that was installed."""
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{feature} needs {module}: run pip install 'rayrag[{extra}]'")
