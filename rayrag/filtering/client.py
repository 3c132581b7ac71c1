"""A detector behind `rayrag serve`."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from rayrag.config.schema import FilterConfig, ServeConfig
from rayrag.detection.policy import Decision
from rayrag.detection.sifting import VERDICT_KEY, Sifted
from rayrag.errors import StageError
from rayrag.filtering.local import require_texts, whole_characters

_CHARACTERS_PER_REQUEST = 100_000
_TEXTS_PER_REQUEST = 100


class ServedDetector:
    """Any failure is an error: nothing is ever passed on unfiltered."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        key = (api_key or os.environ.get(ServeConfig.api_key_env, "")).strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._client = httpx.Client(base_url=url, headers=headers, timeout=ServeConfig.timeout_seconds + 10)

    @property
    def version(self) -> str:
        return str(self._post("/v1/detect", texts=[])["detector_version"])

    def detect(self, texts: Sequence[str], query: str | None = None) -> list[Decision]:
        replies = (self._post("/v1/detect", texts=some, query=query) for some in _requests(require_texts(texts)))
        return [_decision(result) for reply in replies for result in reply["results"]]

    def sift(
        self,
        query: str | None,
        texts: Sequence[str],
        stated: Sequence[Decision | None],
        top_n: int | None,
        config: FilterConfig,
    ) -> Sifted:
        """Of a document's metadata, only the verdict is sent."""
        documents = [
            {"text": "", "metadata": {VERDICT_KEY: decision.verdict}} if decision else whole_characters(text)
            for text, decision in zip(texts, stated, strict=True)
        ]
        reply = self._post("/v1/filter", query=query, documents=documents, top_n=top_n, **vars(config))
        decisions = list(stated)
        for result in (*reply["kept"], *reply["dropped"]):
            decisions[result["index"]] = _decision(result)
        kept, dropped = ([result["index"] for result in reply[part]] for part in ("kept", "dropped"))
        return Sifted(kept, dropped, decisions, reply["notice"])

    def _post(self, path: str, query: str | None = None, **body: Any) -> Any:
        where = f"the rayrag server at {self._client.base_url.host}"
        try:
            reply = self._client.post(path, json=body | {"query": query and whole_characters(query)})
        except httpx.HTTPError as error:
            raise StageError(f"{where} did not answer: {type(error).__name__}") from None
        if not reply.is_success:
            raise StageError(f"{where} answered {reply.status_code}: {reply.text[:300]}")
        return reply.json()


def _requests(texts: list[str]) -> Iterator[list[str]]:
    some: list[str] = []
    for text in texts:
        if some and (len(some) == _TEXTS_PER_REQUEST or sum(map(len, some)) + len(text) > _CHARACTERS_PER_REQUEST):
            yield some
            some = []
        some.append(whole_characters(text))
    if some:
        yield some


def _decision(result: dict[str, Any]) -> Decision:
    return Decision(result["llm_score"], result["verdict"], result["reason"], tuple(map(tuple, result["spans"])))
