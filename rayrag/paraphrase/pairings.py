"""The HLPC paper's five pairings of human and LLM text, and a detector's verdicts on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rayrag.detection.folder import text_hash
from rayrag.detection.policy import HUMAN, LLM, Chain, Decision, Detector, Policy
from rayrag.paraphrase.dataset import CELL, DOC, HDOC, HPP, PP, Lineage
from rayrag.paraphrase.form import Text, matched, tidy

PAIRING = [*CELL, "round", "pairing"]


def paired_texts(lineages: Sequence[Lineage], match_lengths: bool) -> pd.DataFrame:
    """A row for each text of each pairing. The pairings without a paraphrase are round 0."""
    rows = []
    for lineage in lineages:
        cell, human = lineage[: len(CELL)], {HDOC: lineage.hdoc, HPP: lineage.hpp}
        # The published files repeat some human documents, whose rows are not independent.
        unit = text_hash(tidy(lineage.hdoc.text))
        for number, pairing, kind, step in _contests(len(lineage.llm) - 1):
            sides: tuple[Text, Text] = human[kind], lineage.llm[step]
            if all(side.text.strip() for side in sides):
                shown = matched(*sides) if match_lengths else [side.text for side in sides]
                names = kind, f"{PP}{step}" if step else DOC
                for name, label, text, side in zip(names, (HUMAN, LLM), shown, sides, strict=True):
                    rows.append((f"{lineage.item}:{name}", *cell, number, pairing, unit, label, text, side.completion))
    return pd.DataFrame(rows, columns=["id", *PAIRING, "unit", "label", "text", "completion"])


def _contests(rounds: int) -> Iterator[tuple[int, str, str, int]]:
    """The round, the pairing, its kind of human text, and the round of its LLM text."""
    for number in range(rounds + 1):
        for kind in (HDOC, HPP):
            yield number, f"{kind}_{PP if number else DOC}", kind, number
        if number:
            yield from ((number, "full", HDOC, 0), (number, "full", HPP, number))


def without_used(texts: pd.DataFrame, used: frozenset[str]) -> pd.DataFrame:
    """Without every item of which the detector was trained or calibrated on a text."""
    seen = [text for text in texts.text.unique() if text_hash(text) in used] if used else []
    return texts[~texts.unit.isin({*texts.unit[texts.text.isin(seen)], *used})]


def with_verdicts(texts: pd.DataFrame, policy: Policy, detector: Detector | Chain, is_watermark: bool) -> pd.DataFrame:
    """A watermark test reads all that the generator wrote and no prompt: a z-score does not favour any length."""
    if isinstance(detector, Chain):
        pairs = texts[["text", "completion"]].drop_duplicates()
        detector = replace(detector, watermark=_Instead(detector.watermark, list(pairs.completion)))
    else:
        pairs = texts[["completion" if is_watermark else "text"]].drop_duplicates()
    decided = policy.decide(detector, list(pairs.iloc[:, 0]), [""] * len(pairs))
    decisions = pd.DataFrame(decided, pairs.index, Decision._fields).drop(columns="spans")
    return texts.merge(pairs.join(decisions), "left").drop(columns=["text", "completion"])


@dataclass(frozen=True)
class _Instead:
    """Scores these texts in place of those that it is given."""

    detector: Detector
    texts: Sequence[str]

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return self.detector.score(self.texts)
