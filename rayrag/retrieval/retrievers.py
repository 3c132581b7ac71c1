"""From a retriever's settings to the retriever."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.records import PASSAGES, Passage, table_of
from rayrag.errors import StageError
from rayrag.extras import require_extra
from rayrag.models.pinning import Pinned, pin
from rayrag.models.plugins import load_plugin
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.bm25 import BM25
from rayrag.retrieval.dense import BaseHits, Dense, DensePart, Vectors, VectorSearch, exact_search
from rayrag.retrieval.encoders import pin_encoder
from rayrag.retrieval.index import Index
from rayrag.retrieval.lucene import Lucene, commit_points, lucene_identity
from rayrag.retrieval.protocols import COLUMNS, Encoder, Retriever, first_k
from rayrag.retrieval.vectors import CODES, VECTORS, Derived, map_vectors
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity


def pin_retriever(config: RetrieverConfig) -> Pinned[RetrieverConfig]:
    """The identity is the model's, the plug-in's or the Lucene index's. `search_settings` has the rest."""
    if config.method == "pyserini":
        identity = {"lucene": lucene_identity(config.lucene)}
        folder = Location.of(config.lucene or "")
        return Pinned(replace(config, lucene=str(folder)) if commit_points(folder) else config, identity)
    if config.method == "dense":
        if config.faiss:
            require_extra("retriever.faiss", "faiss", "faiss-cpu")
        if not config.plugin:
            require_extra("a dense retriever", "sentence_transformers", "dense")
        return pin_encoder(config)
    return pin("retriever", config) if config.method == "own" else Pinned(config, {})


def search_settings(config: RetrieverConfig) -> Identity:
    names = {"bm25": ("k1", "b"), "pyserini": ("k1", "b"), "dense": ("faiss",), "own": ()}[config.method]
    approximate = ("probes", "rescored") if config.faiss == "ivfpq" else ()
    return {"kind": config.method} | {name: getattr(config, name) for name in (*names, *approximate)}


@dataclass(frozen=True)
class RetrieverSpec:
    """All that opens a retriever, or a part of one, on any node."""

    config: RetrieverConfig
    analysis: IndexConfig
    index: Index | None = None
    vectors: Derived | None = None
    codes: Derived | None = None

    @classmethod
    def on(cls, index: Index, retriever: Pinned[RetrieverConfig], *folders: Location) -> RetrieverSpec:
        config = retriever.config
        vectors, codes = (
            Derived.find(kind, index, retriever.identity, folders) if is_used else None
            for kind, is_used in ((VECTORS, config.method == "dense"), (CODES, config.faiss == "ivfpq"))
        )
        return cls(config, index.config, index, vectors, codes)

    @classmethod
    def of_run(
        cls, index: Index, retriever: Pinned[RetrieverConfig], run: Location, earlier: str | None
    ) -> RetrieverSpec:
        """A run writes into its own index, and never into one that it was given."""
        borrowed = [Location.of(earlier), Location.of(earlier) / "index"] if earlier else []
        return cls.on(index, retriever, *borrowed, index.folder if index.folder == run / "index" else run)

    def is_built(self) -> bool:
        return all(derived.is_finished() for derived in (self.vectors, self.codes) if derived)

    def part(self, shards: range, device: str = "cpu") -> Any:
        assert self.index is not None
        if not self.vectors:
            return self.index.bm25_part(shards)
        vectors = partial(map_vectors, self.index, self.vectors, shards)
        return DensePart(self.index.stores(shards), vectors, partial(self._vector_search, device))

    def local_parts(self, threads: int, devices: Sequence[str] = ("cpu",)) -> list[Any]:
        """BM25 has a part per thread. A matrix product brings its own threads, so dense has one per device."""
        shares = self.index.shares(len(devices) if self.vectors else threads) if self.index else []
        return [self.part(shards, devices[n % len(devices)]) for n, shards in enumerate(shares)]

    def open(
        self,
        parts: Sequence[Any],
        encoder: Encoder | None = None,
        known: Mapping[str, BaseHits] | None = None,
        needs_text: bool = True,
    ) -> Retriever:
        match self.config.method:
            case "bm25":
                return BM25(parts, Analyzer(self.analysis), self.config)
            case "dense":
                assert encoder is not None
                return Dense(parts, encoder, known or {})
            case "pyserini":
                return _FromHits(Lucene(self.config, self.analysis, needs_text))
        return _FromHits(load_plugin(self.config))

    def _vector_search(self, device: str, vectors: Vectors) -> VectorSearch:
        if not self.config.faiss or not vectors:
            return exact_search(vectors, device)
        from rayrag.retrieval.faiss_search import FlatSearch, IvfPqSearch

        if self.codes:
            return IvfPqSearch(vectors, self.codes.folder, self.config.probes, self.config.rescored)
        return FlatSearch(vectors, device)


class _FromHits:
    """A retriever that gives each query a list of (passage, score)."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def delta(self, passages: Sequence[Passage]) -> Any:
        return self._inner.delta(passages)

    def search(
        self, queries: Sequence[str], k: int, deltas: Sequence[Any] = (), columns: Sequence[str] = COLUMNS
    ) -> pa.Table:
        rankings = list(self._inner.search(queries, k, deltas))
        if len(rankings) != len(queries):
            raise StageError(f"the retriever gave {len(rankings)} rankings for {len(queries)} queries")
        passages = [p._replace(document_id=p.document_id or p.id) for ranking in rankings for p, _ in ranking]
        hits = table_of(passages, PASSAGES)
        for name, values, kind in (
            ("query", [at for at, ranking in enumerate(rankings) for _ in ranking], pa.int64()),
            ("score", [float(score) for ranking in rankings for _, score in ranking], pa.float64()),
            ("is_llm", [passage.is_llm for passage in passages], pa.bool_()),
        ):
            hits = hits.append_column(name, pa.array(values, kind))
        return first_k(hits, k)
