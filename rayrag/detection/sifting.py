"""What a filter keeps of a ranking. The loop, the Python API and the server all decide this way."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rayrag.config.schema import FilterConfig
from rayrag.detection.policy import ABSTAIN, HUMAN, LLM, Decision

VERDICT_KEY, SCORE_KEY = "llm_verdict", "llm_score"


class Sifted(NamedTuple):
    kept: list[int]
    dropped: list[int]
    """Positions in the ranking. Those below the last that was needed are in neither."""
    decisions: list[Decision | None]
    """For each position; None where the text was not scored."""
    notice: str | None
    """Says so if filtering left the list short, or the minimum let flagged documents in."""


def stated_decision(document: Mapping[str, Any]) -> Decision | None:
    """A scan's verdict or known provenance, in a document or in its `metadata`.

    Other data has a `verdict` too, so there only human and llm count.
    """
    places = [place for place in (document, document.get("metadata")) if isinstance(place, Mapping)]
    for key, verdicts in ((VERDICT_KEY, (HUMAN, LLM, ABSTAIN)), ("verdict", (HUMAN, LLM))):
        for value in (place.get(key) for place in places):
            if isinstance(value, str) and (verdict := value.strip().lower()) in verdicts:
                return Decision(None, verdict, "stated in the metadata")
    return None


def next_to_score(decisions: Sequence[Decision | None], top_n: int | None, config: FilterConfig) -> list[int]:
    """The positions that are needed whatever they turn out to be. Empty when the top is settled."""
    return [at for at in _hopeful(decisions, top_n, config) if decisions[at] is None]


def sift(decisions: Sequence[Decision | None], top_n: int | None, config: FilterConfig) -> Sifted:
    """Once there is nothing more to score. The minimum takes the best ranked of the flagged documents."""
    kept = _hopeful(decisions, top_n, config)
    wanted = min(len(decisions), top_n or len(decisions))
    reach = kept[-1] if kept and len(kept) == top_n else len(decisions)
    flagged = sorted(set(range(reach)) - set(kept))
    let_in = flagged[: max(0, min(config.min_kept, wanted) - len(kept))]
    notice = None
    if len(kept) < wanted and (top_n or let_in or not kept):
        notice = f"only {len(kept)} of {len(decisions)} documents passed the filter"
        notice += f"; {len(let_in)} flagged ones are kept to reach min_kept" if let_in else ""
    return Sifted(sorted(kept + let_in), flagged[len(let_in) :], list(decisions), notice)


def _hopeful(decisions: Sequence[Decision | None], top_n: int | None, config: FilterConfig) -> list[int]:
    passing = (at for at, d in enumerate(decisions) if d is None or d.kept or config.action == "tag")
    return list(itertools.islice(passing, top_n))
