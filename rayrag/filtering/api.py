"""`load_detector` and `Filter`, which `rayrag` exports. docs/protect.md describes them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rayrag.config.checks import check_filter
from rayrag.config.loading import load_config
from rayrag.config.schema import FilterConfig
from rayrag.detection.policy import Decision
from rayrag.detection.sifting import next_to_score, sift, stated_decision
from rayrag.errors import UserError
from rayrag.filtering.client import ServedDetector
from rayrag.filtering.local import LocalDetector, pin_for_use, require_texts

Detector = LocalDetector | ServedDetector
Source = Detector | str | os.PathLike[str]
type Document = str | Mapping[str, Any]


def load_detector(source: str | os.PathLike[str], api_key: str | None = None, **settings: Any) -> Detector:
    """From a detector folder, a Hub id, a plug-in, a YAML file or the URL of `rayrag serve`. Starts no Ray.

    `settings` are a detector's own, such as `threshold=0.9` or `dtype="float32"`.
    """
    name = os.fspath(source)
    if name.lower().startswith(("http://", "https://")):
        if settings:
            raise UserError(f"{next(iter(settings))} is the server's to set, not its client's")
        return ServedDetector(name, api_key)
    stated = [f"detector.{key}={json.dumps(value, default=os.fspath)}" for key, value in settings.items()]
    config = load_config(None, stated, name)
    return LocalDetector(pin_for_use(config.detector), config.serve.cache_mb)


class Judged[D: Document](NamedTuple):
    position: int
    """In the given ranking, from 0."""
    document: D
    decision: Decision


@dataclass(frozen=True)
class Filtered[D: Document]:
    kept: list[Judged[D]]
    dropped: list[Judged[D]]
    notice: str | None
    """Says so if filtering left the list short or empty."""

    @property
    def documents(self) -> list[D]:
        return [judged.document for judged in self.kept]


class Filter:
    """Keeps the best `top_n` documents of a ranking that are not flagged, and scores no more than that needs."""

    def __init__(
        self,
        detector: Source,
        top_n: int | None = None,
        action: str = "drop",
        min_kept: int = 0,
        trust_metadata: bool = True,
        api_key: str | None = None,
    ) -> None:
        self._config = FilterConfig(action, min_kept)
        check_filter("", self._config)
        if top_n is not None and top_n < 1:
            raise UserError("top_n must be 1 or more, or None for all")
        self._top_n, self._trust_metadata = top_n, trust_metadata
        self.detector = detector if isinstance(detector, Detector) else load_detector(detector, api_key)

    def __call__[D: Document](self, query: str | None, documents: Sequence[D]) -> Filtered[D]:
        """A document is a string, or a mapping with `text`. Its verdict may stand in it, or in its `metadata`."""
        if isinstance(documents, str):
            raise TypeError("give a list of documents")
        texts = require_texts([d.get("text") if isinstance(d, Mapping) else d for d in documents])  # type: ignore[misc]
        decisions = [stated_decision(d) if isinstance(d, Mapping) and self._trust_metadata else None for d in documents]
        while wanted := next_to_score(decisions, self._top_n, self._config):
            for at, decision in zip(wanted, self.detector.detect([texts[at] for at in wanted], query), strict=True):
                decisions[at] = decision
        sifted = sift(decisions, self._top_n, self._config)

        def judged(positions: list[int]) -> list[Judged[D]]:
            return [Judged(at, documents[at], decision) for at in positions if (decision := sifted.decisions[at])]

        return Filtered(judged(sifted.kept), judged(sifted.dropped), sifted.notice)

    def __deepcopy__(self, _: Any) -> Filter:
        """Frameworks copy their parts. A filter has no state to keep apart, and its model is large."""
        return self
