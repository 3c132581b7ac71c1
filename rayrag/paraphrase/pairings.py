"""The HLPC paper's five pairings of human and LLM text, and a detector's verdicts on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rayrag.detection.folder import text_hash
from rayrag.detection.policy import HUMAN, LLM, Chain, Decision, Detector, Policy
from rayrag.paraphrase.dataset import CELL, DOC, HDOC, HPP, PP, Lineage
from rayrag.paraphrase.form import Text, matched

PAIRING = [*CELL, "round", "pairing"]


def paired_texts(lineages: Sequence[Lineage], match_lengths: bool) -> pd.DataFrame:
    """A row for each text of each pairing. The pairings without a paraphrase are round 0."""
    rows = []
    for lineage in lineages:
        cell, human = lineage[: len(CELL)], {HDOC: lineage.hdoc, HPP: lineage.hpp}
        # The published files repeat some human documents, whose rows are not independent.
        unit = f"{lineage.source} {text_hash(lineage.hdoc.text)}"
        for number, pairing, kind, step in _contests(len(lineage.llm) - 1):
            sides: tuple[Text, Text] = human[kind], lineage.llm[step]
            if all(side.text.strip() for side in sides):
                names = kind, f"{PP}{step}" if step else DOC
                for name, label, side in zip(
                    names, (HUMAN, LLM), matched(*sides) if match_lengths else sides, strict=True
                ):
                    rows.append(
                        (f"{lineage.item}:{name}", *cell, number, pairing, unit, label, side.text, side.completion)
                    )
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
    return texts[~texts.unit.isin(texts.unit[texts.text.isin(seen)])]


def with_verdicts(texts: pd.DataFrame, policy: Policy, detector: Detector | Chain, is_watermark: bool) -> pd.DataFrame:
    """A watermark test reads only what the generator wrote, and a classifier the prompt as well."""
    column = texts.completion if is_watermark else texts.text
    if isinstance(detector, Chain):
        completions = dict(zip(texts.text, texts.completion, strict=True))
        detector = replace(detector, watermark=_OnCompletions(detector.watermark, completions))
    distinct = list(column.unique())
    decisions = pd.DataFrame(policy.decide(detector, distinct, [""] * len(distinct)), distinct, Decision._fields)
    return texts.drop(columns=["text", "completion"]).join(
        decisions.drop(columns="spans").loc[column].set_axis(texts.index)
    )


@dataclass(frozen=True)
class _OnCompletions:
    detector: Detector
    completions: Mapping[str, str]

    def score(self, texts: Sequence[str], questions: Sequence[str] | None = None) -> list[float]:
        return self.detector.score([self.completions[text] for text in texts])
