"""The endpoints."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from scipy.special import expit
from starlette.exceptions import HTTPException

from rayrag import __version__
from rayrag.config.schema import FilterConfig
from rayrag.detection.policy import Decision
from rayrag.detection.sifting import Sifted, next_to_score, sift, stated_decision
from rayrag.serving import protocol as bodies
from rayrag.serving.gate import Gate, failure
from rayrag.serving.settings import Settings

_REFUSALS = {
    400: "The body cannot be read",
    401: "The API key is missing or wrong",
    403: "Without an API key, the Host is not localhost",
    413: "The body is too large",
    422: "The request is malformed, or has too many or too long texts",
    429: "Too many requests are running",
    503: "A model failed, or the deadline passed",
}


class Models(Protocol):
    version: str

    async def decide(self, texts: Sequence[str], query: str | None) -> list[Decision]: ...

    async def rank(self, query: str, texts: Sequence[str]) -> list[float]: ...

    async def metrics(self) -> bytes: ...

    def note_request(self, path: str, status: int, seconds: float) -> None: ...


def http_app(models: Models, settings: Settings) -> FastAPI:
    version, limits = models.version, settings.serve
    refusals: dict[int | str, Any] = {s: {"model": bodies.Failure, "description": d} for s, d in _REFUSALS.items()}
    # The pages that show the schema load scripts from a CDN, so there is only /openapi.json.
    app = FastAPI(title="rayrag", version=__version__, docs_url=None, redoc_url=None, responses=refusals)
    app.add_middleware(Gate, settings=settings, version=version, note=models.note_request)

    async def require_count(request: Request) -> None:
        """Before the documents are validated, which takes long for a great many."""
        with suppress(ValueError, AttributeError, RecursionError):
            if any(isinstance(v, list) and len(v) > limits.max_documents for v in (await request.json()).values()):
                raise HTTPException(
                    422, f"a request takes up to {limits.max_documents:,} documents (serve.max_documents)"
                )

    post = partial(app.post, dependencies=[Depends(require_count)])

    def require_limits(texts: Sequence[str], query: str | None) -> None:
        if max(map(len, [*texts, query or ""])) > limits.max_characters:
            raise HTTPException(422, f"a text takes up to {limits.max_characters:,} characters (serve.max_characters)")

    async def sifted(
        query: str | None, texts: list[str], decisions: list[Decision | None], top_n: int | None, config: FilterConfig
    ) -> Sifted:
        while wanted := next_to_score(decisions, top_n, config):
            for at, decision in zip(wanted, await models.decide([texts[at] for at in wanted], query), strict=True):
                decisions[at] = decision
        return sift(decisions, top_n, config)

    @post("/v1/detect", response_model=bodies.DetectReply)
    async def detect(request: bodies.DetectRequest) -> Any:
        """A score and a verdict for each text."""
        require_limits(request.texts, request.query)
        decisions = await models.decide(request.texts, request.query)
        return {"results": [decision._asdict() for decision in decisions], "detector_version": version}

    @post("/v1/filter", response_model=bodies.FilterReply)
    async def filter_ranking(request: bodies.FilterRequest) -> Any:
        """The best `top_n` documents that are not flagged, and those that were dropped on the way."""
        documents = [bodies.Document(text=d) if isinstance(d, str) else d for d in request.documents]
        texts = [document.text for document in documents]
        require_limits(texts, request.query)
        stated = [stated_decision(dict(d)) if limits.trust_metadata else None for d in documents]
        config = replace(settings.filter, **request.model_dump(include={"action", "min_kept"}, exclude_none=True))
        found = await sifted(request.query, texts, stated, request.top_n, config)
        kept, dropped = ([_result(found, at, at, documents[at].id) for at in part] for part in found[:2])
        counts = {"unexamined": len(texts) - len(kept) - len(dropped), "notice": found.notice}
        return {"kept": kept, "dropped": dropped, **counts, "detector_version": version}

    @post("/v2/rerank", response_model=bodies.RerankReply)
    async def rerank(request: bodies.RerankRequest) -> Any:
        """Cohere's rerank, and then the filter."""
        texts = request.documents
        require_limits(texts, request.query)
        relevance = await models.rank(request.query, texts)
        order = sorted(range(len(texts)), key=lambda at: -relevance[at])
        found = await sifted(
            request.query, [texts[at] for at in order], [None] * len(texts), request.top_n, settings.filter
        )
        return {
            "id": str(uuid.uuid4()),
            "results": [
                _result(found, at, order[at]) | {"relevance_score": expit(relevance[order[at]])} for at in found.kept
            ],
            "dropped": [_result(found, at, order[at]) for at in found.dropped],
            "meta": {"warnings": [found.notice] if found.notice else []},
            "detector_version": version,
        }

    @app.get("/health")
    async def health() -> bodies.Health:
        """Answered by a replica whose detector is loaded."""
        return bodies.Health(detector_version=version)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus metrics, summed over the replicas."""
        return PlainTextResponse(await models.metrics(), media_type="text/plain; version=0.0.4")

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        reply = failure(error.status_code, error.detail, version)
        reply.headers.update(error.headers or {})
        return reply

    @app.exception_handler(RequestValidationError)
    async def refuse_malformed(_: Request, error: RequestValidationError) -> Response:
        """FastAPI's own reply repeats the input, which a client may then log."""
        first = max(error.errors()[:2], key=lambda found: len(found["loc"]))  # of a union, the branch that got furthest
        place = ".".join(str(part) for part in first["loc"] if not str(part).startswith("function-"))
        return failure(422, f"{place:.80}: {first['msg']}".encode(errors="replace").decode(), version)

    return app


def _result(found: Sifted, at: int, index: int, identifier: str | int | None = None) -> dict[str, Any]:
    decision = found.decisions[at]
    assert decision is not None
    return {"index": index, "id": identifier, **decision._asdict()}
