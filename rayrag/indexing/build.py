"""A corpus to an index, on Ray Data: one task reads, and many cut, analyse and write shards."""

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray
import xxhash

from rayrag.config.schema import Config, IndexConfig
from rayrag.corpus.chunking import cut_table
from rayrag.corpus.documents import read_document_tables
from rayrag.corpus.records import DOCUMENTS
from rayrag.errors import UserError
from rayrag.indexing.source import CorpusSource
from rayrag.retrieval.analyzer import Analyzer
from rayrag.retrieval.index import INDEX, SHARD_FOLDERS, passages_file, write_shard
from rayrag.runtime.data_pool import streamed
from rayrag.runtime.failures import own_errors
from rayrag.runtime.watchdog import watchdog
from rayrag.runtime.workers import collect_garbage_rarely
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, is_finished, write_manifest

log = logging.getLogger(__name__)

_SHARD_BYTES = 128_000_000
_WAITING_SHARDS_PER_CPU = 2


def build_index(corpus: CorpusSource, config: Config, folder: Location) -> None:
    if is_finished(folder, INDEX, corpus.identity):
        return
    started = time.monotonic()
    size = config.resources.shard_documents
    begin(folder, INDEX, corpus.identity | {"shard_documents": size}, *SHARD_FOLDERS, "shards")
    log.info("index: reading %s", corpus.files[0].name if len(corpus.files) == 1 else f"{len(corpus.files)} files")

    # Listed once: a reader that Ray starts again must yield the same rows, or Ray drops some.
    finished = set((folder / "shards").files())

    def read_corpus(_: pa.Table) -> Iterator[pa.Table]:
        collect_garbage_rarely()
        for shard, documents in enumerate(_shards(read_document_tables(corpus.files, config.where), size)):
            # A finished shard goes on without its documents, as a sign of life.
            todo = DOCUMENTS.empty_table() if _marker(folder, shard) in finished else documents
            lists = [pa.LargeListArray.from_arrays([0, len(todo)], column.combine_chunks()) for column in todo.columns]
            yield pa.table([[shard], *lists], names=["shard", *DOCUMENTS.names])

    # One row is one shard.
    dataset = streamed(read_corpus, _WAITING_SHARDS_PER_CPU * _SHARD_BYTES * ray.cluster_resources().get("CPU", 1))
    write = partial(_write_shards, folder=folder, config=config.index)
    dataset = dataset.map_batches(write, batch_size=None, batch_format="pyarrow", num_cpus=1)
    dataset.set_name("index")
    with watchdog("index", config.resources.stall_minutes) as note_progress, own_errors():
        for row in dataset.iter_rows():
            note_progress()
            log.info("index: shard %d has %s passages", row["shard"] + 1, f"{row['passages']:,}")

    shards = [marker.read_json() for marker in (folder / "shards").files()]
    _refuse_repeated_ids(folder, len(shards))
    rows = {name: sum(shard[name] for shard in shards) for name in ("documents", "empty_documents", "passages")}
    write_manifest(
        folder,
        INDEX,
        corpus.identity,
        finished=True,
        config=dataclasses.asdict(config.index),
        analyzer=Analyzer(config.index).signature(),
        sources=[str(file) for file in corpus.files[:100]],
        shard_passages=[shard["passages"] for shard in shards],
        rows=rows,
        seconds={"index": round(time.monotonic() - started, 1)},
    )
    (folder / "shards").delete()
    log.info("index: {passages:,} passages from {documents:,} documents ({empty_documents:,} empty)".format(**rows))


def _marker(folder: Location, shard: int) -> Location:
    return folder / f"shards/{shard:05}.json"


def _shards(documents: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    tables: list[pa.Table] = []
    rows = held = 0
    for rest in documents:
        while len(rest):
            tables.append(rest[: size - rows])
            rest, rows, held = rest[size - rows :], rows + len(tables[-1]), held + tables[-1].nbytes
            if rows == size or held >= _SHARD_BYTES:
                yield pa.concat_tables(tables)
                tables, rows, held = [], 0, 0
    if tables:
        yield pa.concat_tables(tables)


def _write_shards(block: pa.Table, folder: Location, config: IndexConfig) -> Iterator[pa.Table]:
    collect_garbage_rarely()
    for at, shard in enumerate(block["shard"].to_pylist()):
        documents = pa.table([block[name][at].values for name in DOCUMENTS.names], schema=DOCUMENTS)
        if len(documents):
            passages, empty = cut_table(documents, config)
            write_shard(folder, shard, passages, config)
            counts = {"documents": len(documents), "empty_documents": empty, "passages": len(passages)}
            _marker(folder, shard).write_json(counts)
        yield pa.table({"shard": [shard], "passages": [_marker(folder, shard).read_json()["passages"]]})


def _refuse_repeated_ids(folder: Location, num_shards: int) -> None:
    """Hashes are compared first, so that 21M ids take 170 MB."""

    def ids(shard: int) -> list[bytes]:
        table = passages_file(folder, shard).read_table(["id", "document_id"])
        were_cut = table.filter(pc.not_equal(table["id"], table["document_id"]))
        firsts = were_cut["document_id"].filter(pc.ends_with(were_cut["id"], "#1"))
        return [*table["id"].cast(pa.large_binary()).to_numpy(), *firsts.cast(pa.large_binary()).to_numpy()]

    hashed = xxhash.xxh3_64_intdigest
    hashes = np.concatenate([np.fromiter(map(hashed, ids(shard)), np.uint64) for shard in range(num_shards)])
    hashes.sort()
    if suspects := set(hashes[1:][hashes[1:] == hashes[:-1]][:100].tolist()):
        counts = Counter(i for shard in range(num_shards) for i in ids(shard) if hashed(i) in suspects)
        if repeated := [identifier.decode() for identifier, count in counts.items() if count > 1]:
            raise UserError(
                f"the corpus has the id {min(repeated).partition('#')[0]} more than once; ids must be unique"
            )
