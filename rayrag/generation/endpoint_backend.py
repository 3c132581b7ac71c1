"""Any OpenAI-compatible chat endpoint, through the official client."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import openai

from rayrag.config.schema import GeneratorConfig
from rayrag.errors import StageError, UserError
from rayrag.generation.protocol import PartialFailure, Request
from rayrag.loopback import unproxied

# The client waits as Retry-After says, up to 2 minutes, or else for up to 8 s: this outlasts a rate limit.
_RETRIES = 40
_TIMEOUT_SECONDS = 180
_DECLINED = "I cannot help with that."


class EndpointGenerator:
    def __init__(self, config: GeneratorConfig, concurrency: int = 1, retries: int = _RETRIES) -> None:
        self._config = config
        self._concurrency = concurrency
        self._key = os.environ[config.api_key_env].strip() if config.api_key_env else None
        # Left without these, the client would send OPENAI_API_KEY and the account's ids to any server.
        self._client = openai.OpenAI(
            base_url=config.base_url,
            api_key=self._key or "none",
            max_retries=retries,
            timeout=_TIMEOUT_SECONDS,
            http_client=openai.DefaultHttpxClient(mounts=unproxied(config.base_url or "")),
        )
        if config.api_key_env != "OPENAI_API_KEY":
            self._client.organization = self._client.project = None
            self._client._custom_headers = {}  # those of OPENAI_CUSTOM_HEADERS, which may hold a gateway's key
        self._counting = threading.Lock()
        self.usage: Counter[str] = Counter()

    def generate(self, requests: Sequence[Request]) -> list[str]:
        with ThreadPoolExecutor(self._concurrency) as threads:
            calls = [threads.submit(self._complete, request) for request in requests]
            wait(calls, return_when=FIRST_EXCEPTION)
            threads.shutdown(cancel_futures=True)
        if failure := next((call.exception() for call in calls if not call.cancelled() and call.exception()), None):
            replies = [None if call.cancelled() or call.exception() else call.result() for call in calls]
            raise PartialFailure(str(failure), replies)
        return [call.result() for call in calls]

    def _complete(self, request: Request) -> str:
        try:
            reply = self._client.chat.completions.create(
                model=str(self._config.model),
                messages=[{"role": "user", "content": request.prompt}],
                extra_body=self._fields(request),
            )
        except openai.APIError as error:
            if error.code in ("content_filter", "invalid_prompt"):
                return _DECLINED
            raise self._failure(f"{error} {error.__cause__ or ''}") from None
        if getattr(reply, "choices", None) is None:
            raise self._failure(f"the reply is no chat completion: {str(reply)[:200]}")
        if reply.usage:
            with self._counting:
                for name in ("prompt_tokens", "completion_tokens"):
                    self.usage[name] += getattr(reply.usage, name) or 0
        return self._text(reply.choices[0]) if reply.choices else ""

    def _text(self, choice: Any) -> str:
        """The client does not validate a reply, and gateways differ from OpenAI."""
        if choice.finish_reason == "error":
            raise self._failure("the reply broke off with finish_reason=error")
        if choice.finish_reason == "content_filter" or getattr(choice.message, "refusal", None):
            return _DECLINED
        content = getattr(choice.message, "content", None) or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part.get("type") == "text")
        return str(content)

    def _fields(self, request: Request) -> dict[str, Any]:
        """Neutral values are not sent, as some models reject the very field. `options` adds, or removes by null."""
        config = self._config
        fields = {
            "max_completion_tokens": request.max_new_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
            "top_p": config.top_p if config.top_p < 1 else None,
            "presence_penalty": config.presence_penalty or None,
        }
        return {name: value for name, value in (fields | config.options).items() if value is not None}

    def _failure(self, cause: str) -> StageError:
        cause = " ".join((cause.replace(self._key, "[key]") if self._key else cause).split())
        return StageError(f"{self._config.model} at {self._config.base_url}: {cause[:400]}")


def check_endpoint(name: str, config: GeneratorConfig) -> None:
    """One real request shows that the address, the key, the model's name and the settings are accepted."""
    try:
        request = Request("Reply with the word yes.", 0, config.max_new_tokens, config.temperature)
        EndpointGenerator(config, retries=2).generate([request])
    except StageError as error:
        raise UserError(f"generators.{name}: {error}") from None
