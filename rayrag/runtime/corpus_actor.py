"""The retriever, in a long-lived actor that holds no state which storage lacks."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import ray

from rayrag.config.schema import Resources
from rayrag.corpus.records import Passage
from rayrag.retrieval.dense import BaseHits
from rayrag.retrieval.protocols import Encoder, Retriever, rankings_of
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.runtime import dashboard
from rayrag.runtime.shard_actor import answer_of, remote_parts, start_actor
from rayrag.runtime.workers import use_threads
from rayrag.storage.location import Location

_QUERIES_PER_CALL = 500

History = tuple[Location, ...]
"""The committed files of generated passages that a corpus has gained. Every search names them all."""


class CorpusActor:
    def __init__(
        self, spec: RetrieverSpec, parts: list[Any], encoder: Encoder | None, known: Mapping[str, BaseHits], cpus: int
    ) -> None:
        """Without `parts`, it holds all shards itself."""
        threads = use_threads(cpus)
        self._open = lambda: spec.open(parts or spec.local_parts(threads), encoder, known)
        self._deltas: dict[Location, Any] = {}

    @cached_property
    def _retriever(self) -> Retriever:
        return self._open()

    def search(self, queries: Sequence[str], k: int, history: History) -> pa.Table:
        for file in set(history) - set(self._deltas):
            rows = file.read_table(["passage_id", "text"]).to_pylist()
            self._deltas[file] = self._retriever.delta([Passage(r["passage_id"], r["text"], is_llm=True) for r in rows])
        hits = self._retriever.search(queries, k, [self._deltas[file] for file in history])
        dashboard.count("inputs", len(queries), model="retriever")
        return hits


@dataclass(frozen=True)
class RemoteCorpus:
    actor: Any
    stall_minutes: float

    def search(self, queries: Sequence[str], k: int, history: History) -> list[list[Passage]]:
        """In several calls, so that a finished one shows that the retriever is alive."""
        rankings = []
        for some in map(list, itertools.batched(queries, _QUERIES_PER_CALL, strict=False)):
            hits = answer_of(self.actor.search.remote(some, k, history), self.stall_minutes)
            rankings += rankings_of(hits, len(some))
        return rankings


@contextmanager
def remote_corpus(
    spec: RetrieverSpec,
    resources: Resources,
    encoder: Encoder | None = None,
    known: Mapping[str, BaseHits] | None = None,
) -> Iterator[RemoteCorpus]:
    with remote_parts(spec, resources.retrievers if resources.retrievers > 1 else 0, resources.stall_minutes) as parts:
        cpus = int(ray.cluster_resources().get("CPU", 1))
        actor = start_actor(CorpusActor, "retriever", spec, parts, encoder, known or {}, cpus)
        try:
            yield RemoteCorpus(actor, resources.stall_minutes)
        finally:
            ray.kill(actor)
