"""What both adapters do with a framework's documents."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rayrag.detection.sifting import SCORE_KEY, VERDICT_KEY
from rayrag.filtering.api import Filter

log = logging.getLogger(__name__)


def kept_with_tags(
    keep: Filter, query: str | None, documents: Sequence[tuple[str, Mapping[str, Any]]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """From texts with their metadata: the position of each that is kept, and its metadata with the verdict."""
    result = keep(query, [{"text": text, "metadata": metadata} for text, metadata in documents])
    if result.notice:  # neither framework has a place for it in what it returns
        log.warning("rayrag: %s", result.notice)
    for position, _, decision in result.kept:
        score = {} if decision.llm_score is None else {SCORE_KEY: decision.llm_score}
        yield position, {**documents[position][1], VERDICT_KEY: decision.verdict, **score}
