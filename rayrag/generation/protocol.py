"""What the loop needs of a generator."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rayrag.errors import StageError


class Request(NamedTuple):
    prompt: str
    seed: int
    max_new_tokens: int
    temperature: float


class Generator(Protocol):
    def generate(self, requests: Sequence[Request]) -> list[str]:
        """One reply per request. The prompt is a single user message."""


class PartialFailure(StageError):
    """A batch failed, but not before some replies had come and been paid for."""

    def __init__(self, message: str, replies: Sequence[str | None] = ()) -> None:
        super().__init__(message)
        self.replies = list(replies)
