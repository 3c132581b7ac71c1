"""What the loop needs of a generator."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rayrag.errors import StageError


class Request(NamedTuple):
    prompt: str
    seed: int
    max_new_tokens: int
    temperature: float
    watermark: str = ""
    """The fingerprint of the generator's watermark, if this reply is to carry it."""
    continues: bool = False
    """The prompt is the start of a text, not a message, and is continued for all of `max_new_tokens`."""


class Generator(Protocol):
    def generate(self, requests: Sequence[Request]) -> list[str]:
        """One reply per request. The prompt is a single user message."""


def rounded_limit(tokens: int) -> int:
    """Requests share a batch only if they have one limit."""
    return -(-tokens // 32) * 32


class PartialFailure(StageError):
    """A batch failed, but not before some replies had come and been paid for."""

    def __init__(self, message: str, replies: Sequence[str | None] = ()) -> None:
        super().__init__(message)
        self.replies = list(replies)
