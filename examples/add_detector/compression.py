"""A detector of your own: a function from texts to scores that rise with "LLM-written"."""

import zlib
from collections.abc import Sequence


def score(texts: Sequence[str]) -> list[float]:
    """Small LLMs repeat themselves, so their text compresses well."""
    return [len(data) / len(zlib.compress(data)) for data in map(str.encode, texts)]
