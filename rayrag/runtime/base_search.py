"""A run's one dense search of the base, with the shards spread over all GPUs, which then go to the models."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rayrag.config.schema import Config
from rayrag.hashing import fingerprint
from rayrag.retrieval.dense import BaseHits, recall, search_base
from rayrag.retrieval.protocols import Encoder
from rayrag.retrieval.retrievers import RetrieverSpec, search_settings
from rayrag.runtime.pool import ModelPool
from rayrag.runtime.shard_actor import remote_parts
from rayrag.storage.location import Location

log = logging.getLogger(__name__)

_QUERIES_PER_CALL = 1024
_DTYPES = {"vector": np.float16, "places": np.int64, "scores": np.float32}


def base_hits(
    spec: RetrieverSpec, queries: Sequence[str], encoder: Encoder, pool: ModelPool, config: Config, folder: Location
) -> tuple[dict[str, BaseHits], float | None]:
    """Also the recall of an approximate search. Both are stored, so a resumed run does not search again."""
    assert spec.vectors is not None
    queries, k = list(dict.fromkeys(queries)), config.candidates
    key = fingerprint(spec.vectors.identity, search_settings(spec.config), spec.config.query_prefix, queries, k)
    file = folder / f"{key}.parquet"
    if not file.is_file():
        file.write_table(_search(spec, queries, encoder, pool, config))
    rows = file.read_table().to_pylist()
    known = {r["query"]: BaseHits(k=k, **{n: np.array(r[n], dtype) for n, dtype in _DTYPES.items()}) for r in rows}
    if (found := rows[0]["recall"]) is not None:
        log.info("ivfpq: finds %.1f%% of the exact top %d", 100 * found, k)
    return known, found


def _search(spec: RetrieverSpec, queries: list[str], encoder: Encoder, pool: ModelPool, config: Config) -> pa.Table:
    vectors, resources = encoder.embed(queries, True), config.resources
    pool.release_gpus()
    gpus = 0 if spec.codes else sum(node.gpus for node in pool.nodes)
    known: dict[str, BaseHits] = {}
    with remote_parts(spec, gpus or resources.retrievers, resources.stall_minutes, bool(gpus)) as parts:
        for some in (slice(at, at + _QUERIES_PER_CALL) for at in range(0, len(queries), _QUERIES_PER_CALL)):
            known |= search_base(parts, queries[some], vectors[some], config.candidates)
        found = recall(parts, known) if spec.codes else None
    columns = {name: [getattr(hits, name).tolist() for hits in known.values()] for name in _DTYPES}
    return pa.table({"query": list(known), "recall": [found] * len(known), **columns})
