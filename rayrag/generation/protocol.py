"""What the loop needs of a generator."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Request(NamedTuple):
    prompt: str
    seed: int
    max_new_tokens: int
    temperature: float


class Generator(Protocol):
    def generate(self, requests: Sequence[Request]) -> list[str]:
        """One reply per request. The prompt is a single user message."""
