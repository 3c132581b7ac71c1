"""What a request must pass before any model sees it: the key, the load, its size and a deadline."""

import asyncio
import hmac
import time
from collections.abc import Callable

from starlette.datastructures import URL, Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rayrag.loopback import is_loopback
from rayrag.serving.settings import Settings, key_digest

_OPEN = ("/health", "/openapi.json")


def failure(status: int, message: str, version: str) -> JSONResponse:
    """In Cohere's form."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    return JSONResponse({"message": message, "detector_version": version}, status, headers.get(status))


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, version: str, note: Callable[[str, int, float], None]) -> None:
        """`note` is told each request's path, status and seconds."""
        self._app, self._settings, self._version, self._note = app, settings, version, note
        self._running = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.monotonic(), 0
        limits, is_work = self._settings.serve, scope["method"] == "POST"

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._running += is_work
        try:
            self._admit(scope, is_work)
            async with asyncio.timeout(limits.timeout_seconds):
                await self._app(scope, self._limited(receive), noted)
        except HTTPException as refusal:
            await failure(refusal.status_code, refusal.detail, self._version)(scope, receive, noted)
        except TimeoutError:
            late = f"not finished in {limits.timeout_seconds:g} s (serve.timeout_seconds); what was scored is cached"
            if not status:
                await failure(503, late, self._version)(scope, receive, noted)
        finally:
            self._running -= is_work
            self._note(scope["path"], status, time.monotonic() - started)

    def _admit(self, scope: Scope, is_work: bool) -> None:
        headers, limits = Headers(scope=scope), self._settings.serve
        if scope["path"] in _OPEN and not is_work:
            return
        if wanted := self._settings.key_digest:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(key_digest(key.strip()), wanted):
                raise HTTPException(401, "send the API key as `Authorization: Bearer KEY`")
        # A web page can reach a loopback port under a name of its own.
        elif not _is_local(scope):
            raise HTTPException(403, "without an API key, the server answers only to localhost")
        if (length := headers.get("content-length", "")).isdecimal():
            self._require_size(float(length))
        if is_work and self._running > limits.max_requests:
            raise HTTPException(429, f"{limits.max_requests} requests are already running (serve.max_requests)")

    def _limited(self, receive: Receive) -> Receive:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._require_size(size)
            return message

        return counted

    def _require_size(self, size: float) -> None:
        if size > (limit := self._settings.serve.max_body_mb) * 2**20:
            raise HTTPException(413, f"the body is over {limit:g} MB (serve.max_body_mb)")


def _is_local(scope: Scope) -> bool:
    try:
        return is_loopback(URL(scope=scope).hostname or "")
    except ValueError:
        return False
