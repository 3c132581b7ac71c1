"""Packages that only some features need."""

import importlib.util

from rayrag.errors import UserError


def require_extra(feature: str, module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{feature} needs {module}: in rayrag's folder, run pip install '.[{extra}]'")
