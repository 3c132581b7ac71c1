"""A detector in this process, which takes any text."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import replace

from cachetools import LRUCache

from rayrag.config.schema import DetectorConfig
from rayrag.corpus.records import whole_characters
from rayrag.detection.calibration import RAW_WINDOW_WORDS
from rayrag.detection.detectors import PinnedDetector, load_scorer, pin_detector
from rayrag.detection.policy import ABSTAIN, Decision
from rayrag.errors import UserError
from rayrag.hashing import fingerprint

MAX_CHARACTERS = 1_000_000
EMPTY = Decision(None, ABSTAIN, "empty")
TOO_LONG = Decision(None, ABSTAIN, f"over {MAX_CHARACTERS:,} characters")
_ENTRY_BYTES, _SPAN_BYTES = 500, 130


def pin_for_use(config: DetectorConfig | None) -> PinnedDetector:
    """Unlike a study, this reads all of a long text even with a detector that was never calibrated."""
    if config is None or config.data:
        raise UserError("give a detector that is ready: a folder, a Hub id, a plug-in or a YAML file without `data`")
    pinned = pin_detector("detector", config)
    if pinned.policy.threshold is None:
        raise UserError("this detector was never calibrated, so it has no threshold. See `rayrag calibrate`")
    if pinned.policy.window_words or pinned.policy.view or pinned.model.config.kind == "watermark":
        return pinned
    return replace(pinned, policy=replace(pinned.policy, window_words=RAW_WINDOW_WORDS))


def version_of(pinned: PinnedDetector) -> str:
    """Changes with the weights, the thresholds and the settings."""
    return fingerprint(pinned.identity)[:12]


def content_key(text: str, question: str = "") -> bytes:
    """A hash that strangers cannot make collide, as a verdict is reused for whatever shares it."""
    content = f"{len(question)} {question}{text}".encode(errors="replace")
    return hashlib.blake2b(content, digest_size=16).digest()


class LocalDetector:
    """Safe to share between threads."""

    def __init__(self, pinned: PinnedDetector, cache_mb: float = 64) -> None:
        self.version = version_of(pinned)
        self._policy = pinned.policy
        self._scorer = pinned.joined("detector", lambda _, model: load_scorer(model.config))
        self._cache: LRUCache[bytes, Decision] = LRUCache(cache_mb * 2**20, _size)
        self._caching, self._scoring = threading.Lock(), threading.Lock()

    def detect(self, texts: Sequence[str], query: str | None = None) -> list[Decision]:
        return self.decide(require_texts(texts), self.questions(query, len(texts)))

    def questions(self, query: str | None, count: int) -> list[str]:
        """What the detector reads beside each text."""
        if self._policy.use_question and not query:
            raise UserError("this detector takes the question, and there is none")
        return [whole_characters(query or "") if self._policy.use_question else ""] * count

    def known(self, texts: Sequence[str], questions: Sequence[str]) -> list[Decision | None]:
        """The decisions that need no model."""
        keys = list(map(content_key, texts, questions, strict=True))
        with self._caching:
            return [_unscored(text) or self._cache.get(key) for text, key in zip(texts, keys, strict=True)]

    def decide(self, texts: Sequence[str], questions: Sequence[str]) -> list[Decision]:
        with self._scoring:
            known = self.known(texts, questions)
            new = list(
                dict.fromkeys((t, q) for t, q, decision in zip(texts, questions, known, strict=True) if not decision)
            )
            # White space at the ends moves a raw score, and a file's reader drops it.
            bodies = [whole_characters(text).strip() for text, _ in new]
            scored = self._policy.decide(self._scorer, bodies, [question for _, question in new]) if new else []
            fresh = {pair: _shifted(decision, pair[0]) for pair, decision in zip(new, scored, strict=True)}
            with self._caching:
                self._cache.update((content_key(*p), d) for p, d in fresh.items() if _size(d) <= self._cache.maxsize)
        return [
            decision or fresh[text, question] for text, question, decision in zip(texts, questions, known, strict=True)
        ]


def require_texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise TypeError("give a list of strings")
    return list(texts)


def _unscored(text: str) -> Decision | None:
    length = len(text.strip())
    return TOO_LONG if length > MAX_CHARACTERS else None if length else EMPTY


def _shifted(decision: Decision, text: str) -> Decision:
    blank = len(text) - len(text.lstrip())
    return decision._replace(spans=tuple((start + blank, end + blank) for start, end in decision.spans))


def _size(decision: Decision) -> int:
    return _ENTRY_BYTES + _SPAN_BYTES * len(decision.spans)
