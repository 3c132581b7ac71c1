"""The texts that have no verdict, through a pool of detectors: one task reads, and many actors score."""

import logging
import os
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
import ray

from rayrag.config.schema import Config
from rayrag.corpus.rows import grouped
from rayrag.detection.detectors import PinnedDetector
from rayrag.detection.policy import Decision
from rayrag.errors import RayragError, StageError, first_line
from rayrag.filtering.local import MAX_CHARACTERS, LocalDetector, content_key
from rayrag.models.secrets import secrets_of
from rayrag.runtime.cluster import cluster_nodes, require_cuda
from rayrag.runtime.data_pool import pool_of, streamed
from rayrag.runtime.failures import own_errors
from rayrag.runtime.needs import common_dtype, needs_of
from rayrag.runtime.progress import HEARTBEAT_SECONDS, duration
from rayrag.runtime.watchdog import watchdog
from rayrag.runtime.workers import use_threads
from rayrag.scanning.ledger import VERDICTS, Ledger
from rayrag.scanning.reading import read_corpus
from rayrag.storage.arrays import Array
from rayrag.storage.location import Location

log = logging.getLogger(__name__)

# A block is what a crash can lose of one actor's work, and takes it well under a minute.
_BLOCK_CHARACTERS = {False: 60_000, True: 8_000_000}
_WAITING_BYTES_PER_ACTOR = 1 << 20
_COMMIT_SECONDS = 5


def score_rows(
    files: Sequence[Location], wanted: Array, pinned: PinnedDetector, config: Config, ledger: Ledger
) -> None:
    """`wanted` says by position which rows to score."""
    nodes, total, where = cluster_nodes(), int(wanted.sum()), config.where
    require_cuda(nodes)
    model = pinned.model
    if model.config.dtype == "auto":
        model = replace(model, config=replace(model.config, dtype=common_dtype(nodes)))
    light = replace(pinned, model=model).for_workers()
    needs = needs_of(light.steps("detector"), config.resources, common_dtype(nodes))
    # A plug-in's size is not known.
    count, threads, options = pool_of(nodes, sum(need.memory_gb for need in needs) if model.checkpoint else None)
    size = _BLOCK_CHARACTERS["num_gpus" in options]
    shared = ray.put(wanted)

    def read_texts(_: pa.Table) -> Iterator[pa.Table]:
        return _blocks(files, where, ray.get(shared), size)

    environment = secrets_of(*(step.config for step in pinned.steps("detector").values()))
    dataset = streamed(read_texts, count * (_WAITING_BYTES_PER_ACTOR + 8 * size)).map_batches(
        _Scanner,
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=count, initial_size=min(count, -(-total // 256))),
        fn_constructor_args=(light, threads, environment),
        **options,
    )
    dataset.set_name("scan")
    pending: list[pa.Table] = []
    done, started = 0, time.monotonic()
    committed = announced = started
    try:
        with watchdog("scan", config.resources.stall_minutes) as note_progress, own_errors():
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                note_progress()
                batches = [pa.ipc.read_record_batch(row.as_buffer(), VERDICTS) for row in block["verdicts"]]
                pending.append(pa.Table.from_batches(batches, VERDICTS))
                done, now = done + len(pending[-1]), time.monotonic()
                if now - committed > _COMMIT_SECONDS:
                    verdicts, pending, committed = pa.concat_tables(pending), [], now
                    ledger.commit(verdicts)
                if now - announced > HEARTBEAT_SECONDS:
                    announced, left = now, duration((now - started) / done * (total - done))
                    log.info("scan: %s of %s texts, about %s left", f"{done:,}", f"{total:,}", left)
    finally:
        if pending:
            ledger.commit(pa.concat_tables(pending))


def _blocks(files: Sequence[Location], where: str | None, wanted: Array, size: int) -> Iterator[pa.Table]:
    """Each block is one row, which holds a list of texts."""
    for held in grouped(_sized_rows(files, where, wanted), size, size):
        rows, keys, texts = zip(*held, strict=True)
        yield pa.table({"rows": [rows], "keys": [keys], "texts": pa.array([texts], pa.large_list(pa.large_string()))})


def _sized_rows(
    files: Sequence[Location], where: str | None, wanted: Array
) -> Iterator[tuple[int, tuple[int, bytes, str]]]:
    for rows in read_corpus(files, where):
        positions = rows.positions[rows.positions < len(wanted)]
        mine = rows._replace(chosen=rows.chosen[: len(positions)][wanted[positions]])
        for position, text in zip(mine.positions.tolist(), mine.texts(), strict=True):
            # One that is too long gets the same verdict without travelling.
            sent = text if len(text.strip()) <= MAX_CHARACTERS else "x" * (MAX_CHARACTERS + 1)
            yield len(sent) + 20, (position, content_key(text), sent)


class _Scanner:
    def __init__(self, pinned: PinnedDetector, threads: int, environment: dict[str, str]) -> None:
        use_threads(threads)
        os.environ.update(environment)
        self._pinned = pinned

    @cached_property
    def _detector(self) -> LocalDetector:
        """Not in __init__, where a failure would look like a crash and be retried."""
        return LocalDetector(self._pinned, cache_mb=0)

    def __call__(self, block: pa.Table) -> pa.Table:
        rows, keys, texts = (column.combine_chunks().flatten().to_pylist() for column in block.columns)
        try:
            detector = self._detector
        except (OSError, ValueError) as error:
            raise StageError(f"the detector did not load: {first_line(error)}") from None
        decisions = _decided(detector, rows, texts)
        verdicts = pa.record_batch([keys, *zip(*decisions, strict=True)], schema=VERDICTS)
        # As one row, because the stream makes a block of each.
        return pa.table({"verdicts": [verdicts.serialize().to_pybytes()]})


def _decided(detector: LocalDetector, rows: list[int], texts: list[str]) -> list[Decision]:
    """A failure is narrowed to its row. Its own message may quote the text, and is left out."""
    try:
        return detector.detect(texts)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = (
            str(error)
            if isinstance(error, RayragError)
            else f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
        )
    if len(texts) == 1:
        raise StageError(f"the detector failed on row {rows[0]}: {cause}")
    half = len(texts) // 2
    return _decided(detector, rows[:half], texts[:half]) + _decided(detector, rows[half:], texts[half:])
