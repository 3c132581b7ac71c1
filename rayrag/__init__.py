"""Measure and stop LLM-written text taking over a RAG system."""

from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Filter", "RayragError", "load_detector"]

if TYPE_CHECKING:
    from rayrag.errors import RayragError
    from rayrag.filtering.api import Filter, load_detector


def __getattr__(name: str) -> Any:
    """On first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'rayrag' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("rayrag.errors" if name == "RayragError" else "rayrag.filtering.api"), name)
