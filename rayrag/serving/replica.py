"""One replica: the models, and the batches that concurrent requests share."""

import asyncio
import itertools
import logging
import math
import os
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI
from ray import serve
from starlette.exceptions import HTTPException

from rayrag.config.schema import RerankerConfig
from rayrag.detection.policy import Decision
from rayrag.errors import UserError
from rayrag.filtering.local import LocalDetector
from rayrag.retrieval.protocols import Reranker
from rayrag.retrieval.rerankers import load_reranker, pin_reranker
from rayrag.runtime.workers import use_threads
from rayrag.serving.confinement import confine_replica
from rayrag.serving.meter import Event
from rayrag.serving.routes import http_app
from rayrag.serving.settings import DEFAULT_RERANKER, Settings

log = logging.getLogger("ray.serve")

Pair = tuple[str, str]
"""A text and its question."""

_PATHS = ("/v1/detect", "/v1/filter", "/v2/rerank")
_BATCH_CALLS = 16
# A request waits its turn again after this much text, so that a large one does not hold up small ones.
_TURN_CHARACTERS = {False: 16_000, True: 256_000}


@serve.ingress()
class Replica:
    def __init__(self, settings: Settings, threads: int, has_gpu: bool, meter: Any) -> None:
        confine_replica()
        use_threads(threads)
        os.environ.update(settings.environment)
        self._settings, self._meter = settings, meter
        self._turn = _TURN_CHARACTERS[has_gpu]
        self._detector = LocalDetector(settings.detector, settings.serve.cache_mb)
        self.version = self._detector.version
        self._reranker: Reranker | None = load_reranker(settings.reranker) if settings.reranker else None
        self._loading = asyncio.Lock()
        self._device = ThreadPoolExecutor(1)
        self._events: list[Event] = []
        self._has_failed = False

    async def check_health(self) -> None:
        """After a failure, a plain text shows whether the fault lasts. Serve replaces a replica that raises here."""
        if self._has_failed:
            self._has_failed = False
            probe = f"This is the plain sentence number {time.time_ns()}."
            await asyncio.wrap_future(self._device.submit(self._detector.detect, [probe], probe))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return http_app(self, self._settings)

    async def decide(self, texts: Sequence[str], query: str | None) -> list[Decision]:
        try:
            questions = self._detector.questions(query, len(texts))
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        known = self._detector.known(texts, questions)
        new = [(text, question) for text, question, found in zip(texts, questions, known, strict=True) if not found]
        fresh = iter(await self._in_turns(self._decide_batch, "detector", new))
        decisions = [decision or next(fresh) for decision in known]
        sources = Counter(
            (d.verdict or "", "cache" if hit else "model") for d, hit in zip(decisions, known, strict=True)
        )
        for labels, count in sources.items():
            self._note("texts", labels, count)
        return decisions

    async def rank(self, query: str, texts: Sequence[str]) -> list[float]:
        async with self._loading:
            if self._reranker is None:
                try:
                    self._reranker = await asyncio.to_thread(_default_reranker)
                except Exception as error:
                    raise HTTPException(503, f"cannot load {DEFAULT_RERANKER}; set reranker.model. {error}") from None
        return await self._in_turns(self._rank_batch, "reranker", [(text, query) for text in texts])

    async def metrics(self) -> bytes:
        return bytes(await self._meter.exposition.remote(self._taken_events()))

    def note_request(self, path: str, status: int, seconds: float) -> None:
        if path in _PATHS:
            self._note("requests", (path, str(status or 499)), 1)
            self._note("seconds", (path,), seconds)

    async def _in_turns(self, batch: Any, model: str, pairs: list[Pair]) -> list[Any]:
        ends = itertools.accumulate(len(text) + len(question) + 100 for text, question in pairs)
        outputs: list[Any] = []
        for _, turn in itertools.groupby(zip(pairs, ends, strict=True), lambda item: item[1] // self._turn):
            if (mine := await batch([pair for pair, _ in turn])) is None:
                raise HTTPException(503, f"the {model} failed, so nothing is returned. The server's log has the place")
            outputs += mine
        return outputs

    # There is no wait for company: what arrives while the model is busy forms the next batch.
    @serve.batch(max_batch_size=_BATCH_CALLS, batch_wait_timeout_s=0)
    async def _decide_batch(self, calls: list[list[Pair]]) -> list[list[Any] | None]:
        return await self._run("detector", self._detector.decide, calls)

    @serve.batch(max_batch_size=_BATCH_CALLS, batch_wait_timeout_s=0)
    async def _rank_batch(self, calls: list[list[Pair]]) -> list[list[Any] | None]:
        return await self._run("reranker", self._relevance, calls)

    def _relevance(self, texts: Sequence[str], queries: Sequence[str]) -> list[float]:
        assert self._reranker is not None
        scores = list(map(float, self._reranker.score(queries, texts)))
        if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
            raise ValueError
        return scores

    async def _run(self, model: str, work: Callable[..., list[Any]], calls: list[list[Pair]]) -> list[list[Any] | None]:
        """None for a call that fails. It does not take the others of its batch with it."""
        texts, questions = map(list, zip(*itertools.chain(*calls), strict=True))
        self._note("batch", (model,), len(texts))
        try:
            outputs = iter(await asyncio.wrap_future(self._device.submit(work, texts, questions)))
        except Exception as error:
            if calls[1:]:
                return [(await self._run(model, work, [call]))[0] for call in calls]
            self._has_failed = True
            # An error's own message may quote the text.
            log.error(
                "The %s failed with %s at\n%s",
                model,
                type(error).__name__,
                "".join(traceback.format_tb(error.__traceback__)),
            )
            return [None]
        return [list(itertools.islice(outputs, len(call))) for call in calls]

    def _note(self, metric: str, labels: tuple[str, ...], amount: float) -> None:
        if not self._events:
            asyncio.get_running_loop().call_later(1, lambda: self._meter.record.remote(self._taken_events()))
        self._events.append((metric, labels, amount))

    def _taken_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events


def _default_reranker() -> Reranker:
    return load_reranker(pin_reranker(RerankerConfig(model=DEFAULT_RERANKER)).config)
