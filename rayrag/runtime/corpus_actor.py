"""The retriever, in long-lived actors that hold no state which storage lacks."""

import random
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from rayrag.config.schema import Config, RetrieverConfig
from rayrag.corpus.records import Passage
from rayrag.errors import StageError
from rayrag.retrieval.index import Index
from rayrag.retrieval.protocols import Retriever
from rayrag.runtime import dashboard
from rayrag.storage.location import Location

_QUERIES_PER_CALL = 100

History = tuple[Location, ...]
"""The committed files of generated passages that a corpus has gained. Every search names them all."""


class CorpusActor:
    def __init__(self, index: Location, config: RetrieverConfig) -> None:
        self._retriever: Retriever = Index(index).bm25(config)
        self._deltas: dict[Location, Any] = {}

    def search(self, queries: Sequence[str], k: int, history: History) -> list[list[Passage]]:
        for file in set(history) - set(self._deltas):
            rows = file.read_table(["passage_id", "text"]).to_pylist()
            self._deltas[file] = self._retriever.delta([Passage(r["passage_id"], r["text"], is_llm=True) for r in rows])
        rankings = self._retriever.search(queries, k, [self._deltas[file] for file in history])
        dashboard.count("inputs", len(queries), model="retriever")
        return [[hit.passage for hit in ranking] for ranking in rankings]


@dataclass(frozen=True)
class RemoteCorpus:
    actors: Sequence[Any]
    stall_minutes: float

    def search(self, queries: Sequence[str], k: int, history: History) -> list[list[Passage]]:
        """In small calls, so that all actors share the work and a finished call shows that they are alive."""
        starts = range(0, len(queries), _QUERIES_PER_CALL)
        calls = [
            random.choice(self.actors).search.remote(queries[at : at + _QUERIES_PER_CALL], k, history) for at in starts
        ]
        try:
            return [ranking for call in calls for ranking in ray.get(call, timeout=self.stall_minutes * 60)]
        except ray.exceptions.GetTimeoutError:
            waited = f"{self.stall_minutes:g} minutes (resources.stall_minutes)"
            raise StageError(f"the retriever did not answer in {waited}") from None


@contextmanager
def remote_corpus(index: Location, config: Config) -> Iterator[RemoteCorpus]:
    options = {"num_cpus": 0, "max_restarts": 20, "max_task_retries": 5, "scheduling_strategy": "SPREAD"}
    actors: list[Any] = []
    for number in range(config.resources.retrievers):
        actor = ray.remote(CorpusActor).options(name=f"retriever#{number}", namespace=uuid.uuid4().hex, **options)
        actors.append(actor.remote(index, config.retriever))
    try:
        yield RemoteCorpus(actors, config.resources.stall_minutes)
    finally:
        for actor in actors:
            ray.kill(actor)
