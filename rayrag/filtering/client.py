"""A detector behind `rayrag serve`."""

import os
from collections.abc import Sequence
from typing import Any

import httpx

from rayrag.config.schema import ServeConfig
from rayrag.corpus.records import whole_characters
from rayrag.corpus.rows import grouped
from rayrag.detection.policy import Decision
from rayrag.errors import StageError
from rayrag.filtering.local import require_texts
from rayrag.loopback import unproxied

_CHARACTERS_PER_REQUEST = 100_000
_TEXTS_PER_REQUEST = 100


class ServedDetector:
    """Any failure is an error: nothing is ever passed on unfiltered."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        key = (api_key or os.environ.get(ServeConfig.api_key_env, "")).strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        timeout = ServeConfig.timeout_seconds + 10
        self._client = httpx.Client(base_url=url, headers=headers, timeout=timeout, mounts=unproxied(url))

    @property
    def version(self) -> str:
        return str(self._post([], None)["detector_version"])

    def detect(self, texts: Sequence[str], query: str | None = None) -> list[Decision]:
        sized = ((len(text), whole_characters(text)) for text in require_texts(texts))
        requests = grouped(sized, _TEXTS_PER_REQUEST, _CHARACTERS_PER_REQUEST)
        results = (result for some in requests for result in self._post(some, query)["results"])
        return [Decision(r["llm_score"], r["verdict"], r["reason"], tuple(map(tuple, r["spans"]))) for r in results]

    def _post(self, texts: list[str], query: str | None) -> Any:
        where = f"the rayrag server at {self._client.base_url.host}"
        try:
            reply = self._client.post("/v1/detect", json={"texts": texts, "query": query and whole_characters(query)})
        except httpx.HTTPError as error:
            raise StageError(f"{where} did not answer: {type(error).__name__}") from None
        if not reply.is_success:
            raise StageError(f"{where} answered {reply.status_code}: {reply.text[:300]}")
        return reply.json()
