"""A corpus to an index, on Ray Data: one task reads, and many cut, analyse and write shards."""

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import ray
import xxhash

from rayrag.config.schema import Config, IndexConfig
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import read_documents
from rayrag.corpus.records import Document
from rayrag.errors import UserError
from rayrag.indexing.source import CorpusSource
from rayrag.retrieval.index import INDEX, passages_file, write_shard
from rayrag.runtime.sharding import own_errors
from rayrag.runtime.watchdog import watchdog
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, is_finished, write_manifest

log = logging.getLogger(__name__)

_SHARD_CHARACTERS = 100_000_000


def build_index(corpus: CorpusSource, config: Config, folder: Location) -> None:
    if is_finished(folder, INDEX, corpus.identity):
        return
    started = time.monotonic()
    size = config.resources.shard_documents
    begin(folder, INDEX, corpus.identity | {"shard_documents": size}, "passages", "bm25", "shards")
    log.info("index: reading %s", corpus.files[0].name if len(corpus.files) == 1 else f"{len(corpus.files)} files")

    def read_corpus(_: pa.Table) -> Iterator[pa.Table]:
        for shard, documents in enumerate(_shards(corpus.files, size)):
            if not _marker(folder, shard).is_file():
                columns = dict(zip(Document._fields, zip(*documents, strict=True), strict=True))
                yield pa.table({"shard": [shard], **{name: [list(column)] for name, column in columns.items()}})

    # One row is one shard. Reading reserves no CPU, which also keeps Ray from fusing it with the writing.
    # It is done on the driver's node, the only one that is sure to have the files.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    context = ray.data.DataContext.get_current().copy()
    context.target_max_block_size = 1
    with ray.data.DataContext.current(context):
        dataset = ray.data.from_arrow(pa.table({"start": [0]}))
    dataset = dataset.map_batches(read_corpus, batch_size=None, batch_format="pyarrow", num_cpus=0, label_selector=here)
    write = partial(_write_shards, folder=folder, config=config.index)
    dataset = dataset.map_batches(write, batch_size=None, batch_format="pyarrow", num_cpus=1)
    dataset.set_name("index")
    with watchdog("index", config.resources.stall_minutes) as note_progress, own_errors():
        for row in dataset.iter_rows():
            note_progress()
            log.info("index: wrote shard %d, %s passages", row["shard"] + 1, f"{row['passages']:,}")

    shards = [marker.read_json() for marker in (folder / "shards").files()]
    _refuse_repeated_ids(folder, len(shards))
    rows = {name: sum(shard[name] for shard in shards) for name in ("documents", "empty_documents", "passages")}
    write_manifest(
        folder,
        INDEX,
        corpus.identity,
        finished=True,
        config=dataclasses.asdict(config.index),
        sources=[str(file) for file in corpus.files],
        shard_passages=[shard["passages"] for shard in shards],
        rows=rows,
        seconds={"index": round(time.monotonic() - started, 1)},
    )
    (folder / "shards").delete()
    log.info("index: {passages:,} passages from {documents:,} documents ({empty_documents:,} empty)".format(**rows))


def _marker(folder: Location, shard: int) -> Location:
    return folder / f"shards/{shard:05}.json"


def _shards(files: Sequence[Location], size: int) -> Iterator[list[Document]]:
    documents: list[Document] = []
    characters = 0
    for document in read_documents(files):
        documents.append(document)
        characters += len(document.text)
        if len(documents) == size or characters >= _SHARD_CHARACTERS:
            yield documents
            documents, characters = [], 0
    if documents:
        yield documents


def _write_shards(block: pa.Table, folder: Location, config: IndexConfig) -> Iterator[pa.Table]:
    for row in block.to_pylist():
        cuts = [cut(document, config) for document in map(Document, *(row[name] for name in Document._fields))]
        passages = [passage for pieces in cuts for passage in pieces]
        write_shard(folder, row["shard"], passages, config)
        counts = {"documents": len(cuts), "empty_documents": cuts.count([]), "passages": len(passages)}
        _marker(folder, row["shard"]).write_json(counts)
        yield pa.table({"shard": [row["shard"]], "passages": [len(passages)]})


def _refuse_repeated_ids(folder: Location, num_shards: int) -> None:
    """Hashes are compared first, so that 21M ids take 170 MB."""

    def ids(shard: int) -> list[str]:
        table = passages_file(folder, shard).read_table(["id", "document_id"]).to_pydict()
        pairs = zip(table["id"], table["document_id"], strict=True)
        return [*table["id"], *(document for passage, document in pairs if passage == f"{document}#1")]

    def hashed(identifier: str) -> int:
        return xxhash.xxh3_64_intdigest(identifier.encode())

    hashes = np.concatenate([np.fromiter(map(hashed, ids(shard)), np.uint64) for shard in range(num_shards)])
    hashes.sort()
    if suspects := set(hashes[1:][hashes[1:] == hashes[:-1]][:100].tolist()):
        counts = Counter(i for shard in range(num_shards) for i in ids(shard) if hashed(i) in suspects)
        if repeated := [identifier for identifier, count in counts.items() if count > 1]:
            raise UserError(
                f"the corpus has the id {min(repeated).partition('#')[0]} more than once; ids must be unique"
            )
