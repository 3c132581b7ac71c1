"""What each replica is started with."""

import hashlib
import os
from dataclasses import dataclass, field

from rayrag.config.schema import Config, FilterConfig, RerankerConfig, ServeConfig
from rayrag.detection.detectors import PinnedDetector
from rayrag.errors import UserError
from rayrag.filtering.local import pin_for_use
from rayrag.models.secrets import secrets_of
from rayrag.retrieval.rerankers import pin_reranker

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_LEAST_KEY_CHARACTERS = 8


@dataclass(frozen=True)
class Settings:
    detector: PinnedDetector
    reranker: RerankerConfig | None
    """None loads the default, but only when a client first asks to rerank."""
    filter: FilterConfig
    serve: ServeConfig
    key_digest: bytes | None = field(repr=False)
    environment: dict[str, str] = field(repr=False)


def settings_of(config: Config, needs_key: str | None) -> Settings:
    """`needs_key` is the reason why the server may not run without one."""
    variable = config.serve.api_key_env
    key = os.environ.get(variable, "").strip()
    if needs_key and not key:
        raise UserError(f"{needs_key}, so it needs an API key: set {variable}")
    if key and (len(key) < _LEAST_KEY_CHARACTERS or not (key.isascii() and key.isprintable())):
        raise UserError(f"{variable} must be {_LEAST_KEY_CHARACTERS} or more ASCII characters")
    detector = pin_for_use(config.detector)
    reranker = pin_reranker(config.reranker).config if config.reranker else None
    environment = secrets_of(*(model.config for model in detector.steps("detector").values()))
    return Settings(detector, reranker, config.filter, config.serve, key_digest(key) if key else None, environment)


def key_digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
