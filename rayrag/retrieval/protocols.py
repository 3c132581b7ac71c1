"""What the loop needs of a retriever and of a reranker."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from rayrag.corpus.records import Passage


class Hit(NamedTuple):
    passage: Passage
    score: float


class Retriever(Protocol):
    def delta(self, passages: Sequence[Passage]) -> Any:
        """Prepare added passages for searching. The base is never changed."""

    def search(self, queries: Sequence[str], k: int, deltas: Sequence[Any] = ()) -> list[list[Hit]]:
        """The best k of the base and the deltas together. Ties break by passage id."""


class Reranker(Protocol):
    def score(self, queries: Sequence[str], passages: Sequence[str]) -> list[float]:
        """One score per pair; higher is more relevant."""


def best_first(hits: Sequence[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.passage.id))
