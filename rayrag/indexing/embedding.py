"""An index's passages to float16 shards and IVF-PQ codes, on Ray Data."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import ray

from rayrag.config.schema import Resources, RetrieverConfig
from rayrag.corpus.passage_store import GROUP_ROWS
from rayrag.models.secrets import secrets_of
from rayrag.retrieval.dense import embed_passages
from rayrag.retrieval.encoders import load_encoder
from rayrag.retrieval.index import Index, passages_file
from rayrag.retrieval.protocols import Encoder
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.retrieval.vectors import map_vectors, vectors_file
from rayrag.runtime.cluster import cluster_nodes, require_cuda
from rayrag.runtime.data_pool import pool_of
from rayrag.runtime.failures import own_errors
from rayrag.runtime.needs import common_dtype
from rayrag.runtime.progress import Progress
from rayrag.runtime.watchdog import watchdog
from rayrag.runtime.workers import use_threads
from rayrag.storage.arrays import read_array, write_array
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, write_manifest

log = logging.getLogger(__name__)


def build_dense(spec: RetrieverSpec, resources: Resources) -> None:
    index = spec.index
    if index is None or spec.vectors is None:
        return
    if spec.codes:
        from rayrag.retrieval.faiss_search import require_trainable

        require_trainable(sum(index.sizes))
    for derived, build in ((spec.vectors, _embed), (spec.codes, _quantize)):
        if derived and not derived.is_finished():
            started = time.monotonic()
            begin(derived.folder, derived.kind, derived.identity)
            build(spec, index, derived.folder, resources)
            facts = {"rows": {"passages": sum(index.sizes)}, "seconds": {"build": round(time.monotonic() - started, 1)}}
            write_manifest(derived.folder, derived.kind, derived.identity, finished=True, **facts)


def _embed(spec: RetrieverSpec, index: Index, folder: Location, resources: Resources) -> None:
    """A row group at a time, which is all that a crash loses. A shard's pieces are joined when it has them all."""
    shards = [n for n, size in enumerate(index.sizes) if size and not vectors_file(folder, n).is_file()]
    done = set((folder / "pieces").files())
    groups = {shard: range(-(-index.sizes[shard] // GROUP_ROWS)) for shard in shards}
    todo = [(shard, group) for shard in shards for group in groups[shard] if _piece(folder, shard, group) not in done]
    if todo:
        nodes = cluster_nodes()
        require_cuda(nodes)
        config = replace(spec.config, dtype=common_dtype(nodes)) if spec.config.dtype == "auto" else spec.config
        count, threads, options = pool_of(nodes)
        options["compute"] = ray.data.ActorPoolStrategy(min_size=1, max_size=min(count, len(todo)))
        options["fn_constructor_args"] = config, index.folder, folder, threads, secrets_of(config)
        _run("embed", "piece", _Embedder, todo, resources, **options)
    join = partial(_join_pieces, folder, groups)
    _run("join vectors", "shard", _for_each(join), [(shard,) for shard in shards], resources, num_cpus=1)
    (folder / "pieces").delete()


class _Embedder:
    def __init__(
        self, config: RetrieverConfig, index: Location, folder: Location, threads: int, environment: dict[str, str]
    ) -> None:
        use_threads(threads)
        os.environ.update(environment)
        self._config, self._index, self._folder = config, index, folder

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._config)

    def __call__(self, block: pa.Table) -> pa.Table:
        for shard, group in block["task"].to_pylist():
            with passages_file(self._index, shard).open() as file:
                passages = pq.ParquetFile(file).read_row_group(group, ["text", "title"])
            write_array(_piece(self._folder, shard, group), embed_passages(self._encoder, passages))
        return block


def _piece(folder: Location, shard: int, group: int) -> Location:
    return folder / f"pieces/{shard:05}/{group:05}.npy"


def _join_pieces(folder: Location, groups: dict[int, range], shard: int) -> None:
    if not vectors_file(folder, shard).is_file():  # Ray may repeat a task
        pieces = [read_array(_piece(folder, shard, group)) for group in groups[shard]]
        write_array(vectors_file(folder, shard), np.concatenate(pieces))
    (folder / f"pieces/{shard:05}").delete()


def _quantize(spec: RetrieverSpec, index: Index, folder: Location, resources: Resources) -> None:
    from rayrag.retrieval.faiss_search import codes_file, encode_shard, train_ivfpq, trained_file

    vectors = spec.vectors
    assert vectors is not None
    shards = [n for n, size in enumerate(index.sizes) if size]
    if not trained_file(folder).is_file():
        log.info("ivfpq: training the quantiser")
        train_ivfpq(map_vectors(index, vectors, shards), folder)

    def encode(shard: int) -> None:
        encode_shard(map_vectors(index, vectors, [shard])[shard], shard, folder)

    todo = [(shard,) for shard in shards if not codes_file(folder, shard).is_file()]
    _run("ivfpq", "shard", _for_each(encode), todo, resources, num_cpus=1)


def _for_each(work: Callable[..., None]) -> Callable[[pa.Table], Iterator[pa.Table]]:
    def run_tasks(block: pa.Table) -> Iterator[pa.Table]:
        for task in block["task"].to_pylist():
            work(*task)
        yield block

    return run_tasks


def _run(stage: str, unit: str, work: Any, tasks: Sequence[Any], resources: Resources, **options: Any) -> None:
    if not tasks:
        return
    dataset = ray.data.from_arrow([pa.table({"task": [list(task)]}) for task in tasks])
    dataset = dataset.map_batches(work, batch_size=1, batch_format="pyarrow", **options)
    dataset.set_name(stage.replace(" ", "_"))
    progress = Progress(stage, unit, len(tasks))
    progress.begin(1)
    with watchdog(stage, resources.stall_minutes) as note_progress, own_errors():
        for done, _ in enumerate(dataset.iter_batches(batch_size=None, prefetch_batches=0), 1):
            note_progress()
            if done < len(tasks):
                progress.begin(done + 1, quietly=True)
