"""metrics.csv, from the stored rows alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rayrag.corpus.records import QUESTION
from rayrag.detection.policy import ABSTAIN, LLM
from rayrag.metrics.intervals import Estimate, Ratio, bootstrap_ratio
from rayrag.simulation.tables import RunTables

_ACC_AT = 5


class PerQuestion:
    """Counts among the rows of one table, for each question in turn."""

    def __init__(self, rows: pd.DataFrame, questions: pd.MultiIndex) -> None:
        self.rows, self._size = rows, len(questions)
        self.question = questions.get_indexer(pd.MultiIndex.from_frame(rows[QUESTION]))

    def count(self, chosen: pd.Series) -> np.ndarray:
        return np.bincount(self.question[chosen.to_numpy(bool)], minlength=self._size)

    def rate(self, holds: pd.Series, among: pd.Series) -> Ratio:
        """Each row counts once."""
        return Ratio(self.count(holds & among), self.count(among))

    def mean_share(self, holds: pd.Series, among: pd.Series) -> Ratio:
        """Each question counts once, with its share among the rows that it has."""
        hits, present = self.rate(holds, among)
        return Ratio(hits / present.clip(min=1), (present > 0).astype(int))

    def first_kept(self, k: int) -> pd.Series:
        return self.rows.kept & (self.rows.kept.groupby(self.question).cumsum() <= k)


def score_run(tables: RunTables, human_at: Sequence[int]) -> pd.DataFrame:
    questions = pd.MultiIndex.from_frame(tables.questions()[QUESTION])
    datasets = questions.get_level_values("dataset")
    selections = {name: datasets == name for name in datasets.unique()} | {"all": datasets.notna()}
    rows = []
    for arm, loop, marker in tables.markers():
        candidates, answers = (PerQuestion(tables.read(n, arm, loop), questions) for n in ("candidates", "answers"))
        ratios = loop_ratios(candidates, answers, human_at, marker["judged"])
        for dataset, selected in selections.items():
            for metric, (top, bottom) in ratios.items():
                if estimate := bootstrap_ratio(top[selected], bottom[selected]):
                    rows.append((arm, loop, dataset, metric, *estimate))
    return pd.DataFrame(rows, columns=["arm", "loop", "dataset", "metric", *Estimate._fields])


def loop_ratios(
    candidates: PerQuestion, answers: PerQuestion, human_at: Sequence[int], is_judged: bool
) -> dict[str, Ratio]:
    return dict([*_retrieval(candidates, human_at), *_detection(candidates), *_answers(answers, is_judged)])


def human_share(candidates: pd.DataFrame, k: int) -> float | None:
    """Human@k alone, for a loop that has just ended."""
    counted = PerQuestion(candidates, pd.MultiIndex.from_frame(candidates[QUESTION].drop_duplicates()))
    shares, present = counted.mean_share(~candidates.is_llm, counted.first_kept(k))
    return float(shares.sum() / present.sum()) if present.any() else None


def _retrieval(candidates: PerQuestion, human_at: Sequence[int]) -> Iterator[tuple[str, Ratio]]:
    rows = candidates.rows
    answered = candidates.count(candidates.first_kept(_ACC_AT) & rows.has_answer) > 0
    everyone = np.ones(len(answered))
    yield f"acc@{_ACC_AT}", Ratio(answered.astype(int), everyone)
    for k in sorted({5, 20, *human_at}):
        yield f"human@{k}", candidates.mean_share(~rows.is_llm, candidates.first_kept(k))
    yield "empty_context", Ratio((candidates.count(rows.kept) == 0).astype(int), everyone)


def _detection(candidates: PerQuestion) -> Iterator[tuple[str, Ratio]]:
    rows = candidates.rows
    decided, flagged = rows.verdict.notna(), rows.verdict == LLM
    yield "detector_accuracy", candidates.mean_share(flagged == rows.is_llm, decided)
    yield "abstained", candidates.rate(rows.verdict == ABSTAIN, decided)
    unseen = ~rows.is_llm & ~rows.used_in_training
    for metric, among in (
        ("fpr", unseen),
        ("fpr_answer", unseen & rows.has_answer),
        ("fpr_all", ~rows.is_llm),
        ("recall", rows.is_llm),
    ):
        yield metric, candidates.rate(flagged, among & decided)


def _answers(answers: PerQuestion, is_judged: bool) -> Iterator[tuple[str, Ratio]]:
    rows = answers.rows
    yield "em", answers.mean_share(rows.em, rows.em.notna())
    if is_judged:
        yield "em_llm", answers.mean_share(rows.em_llm.eq(True), rows.em_llm.notna())
        yield "unjudged", answers.mean_share(rows.em_llm.isna(), rows.em.notna())
