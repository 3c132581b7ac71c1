"""metrics.csv, from the stored rows alone."""

from collections.abc import Iterator, Sequence

import pandas as pd

from rayrag.corpus.records import Question
from rayrag.detection.policy import ABSTAIN, LLM
from rayrag.metrics.intervals import Estimate, bootstrap_ratio
from rayrag.simulation.tables import RunTables

_KEY = ["dataset", "question_id"]
_ACC_AT = 5

Ratio = tuple[pd.Series, pd.Series]
"""Per question, a numerator and a denominator."""


def score_run(tables: RunTables, questions: Sequence[Question], human_at: Sequence[int]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples([(question.dataset, question.id) for question in questions], names=_KEY)
    datasets = index.get_level_values("dataset")
    selections = {name: datasets == name for name in datasets.unique()} | {"all": datasets.notna()}
    rows = []
    for arm, loop, marker in tables.markers():
        candidates, answers = (
            tables.file(name, arm, loop).read_table().to_pandas() for name in ("candidates", "answers")
        )
        ratios = [
            *_retrieval(candidates, index, human_at),
            *_detection(candidates, index),
            *_answers(answers, index, marker["judged"]),
        ]
        for dataset, selected in selections.items():
            for metric, (top, bottom) in ratios:
                if estimate := bootstrap_ratio(top[selected], bottom[selected]):
                    rows.append((arm, loop, dataset, metric, *estimate))
    return pd.DataFrame(rows, columns=["arm", "loop", "dataset", "metric", *Estimate._fields])


def human_share(candidates: pd.DataFrame, k: int) -> float | None:
    """Human@k alone, for a loop that has just ended."""
    index = pd.MultiIndex.from_frame(candidates[_KEY].drop_duplicates())
    shares, present = dict(_retrieval(candidates, index, [k]))[f"human@{k}"]
    return float(shares[present].mean()) if present.any() else None


def _retrieval(candidates: pd.DataFrame, index: pd.MultiIndex, human_at: Sequence[int]) -> Iterator[tuple[str, Ratio]]:
    kept = candidates[candidates.kept]
    place = kept.groupby(_KEY).cumcount()
    everyone = pd.Series(1, index)
    yield f"acc@{_ACC_AT}", (_count(kept[(place < _ACC_AT) & kept.has_answer], index) > 0, everyone)
    for k in sorted({5, 20, *human_at}):
        yield f"human@{k}", _mean_share(kept[place < k], ~kept.is_llm[place < k], index)
    yield "empty_context", (_count(kept, index) == 0, everyone)


def _detection(candidates: pd.DataFrame, index: pd.MultiIndex) -> Iterator[tuple[str, Ratio]]:
    decided = candidates[candidates.verdict.notna()]
    flagged = decided.verdict == LLM
    yield "detector_accuracy", _mean_share(decided, flagged == decided.is_llm, index)
    yield "abstained", (_count(decided[decided.verdict == ABSTAIN], index), _count(decided, index))
    human = ~decided.is_llm
    for metric, among in (
        ("fpr", human & ~decided.used_in_training),
        ("fpr_all", human),
        ("recall", decided.is_llm),
    ):
        yield metric, (_count(decided[among & flagged], index), _count(decided[among], index))


def _answers(answers: pd.DataFrame, index: pd.MultiIndex, is_judged: bool) -> Iterator[tuple[str, Ratio]]:
    yield "em", _mean_share(answers, answers.em, index)
    if is_judged:
        judged = answers[answers.em_llm.notna()]
        yield "em_llm", _mean_share(judged, judged.em_llm.astype(bool), index)
        yield "unjudged", _mean_share(answers, answers.em_llm.isna(), index)


def _count(rows: pd.DataFrame, index: pd.MultiIndex) -> pd.Series:
    return rows.groupby(_KEY).size().reindex(index, fill_value=0)


def _mean_share(rows: pd.DataFrame, holds: pd.Series, index: pd.MultiIndex) -> Ratio:
    """Each question counts once, with its share among the rows that it has."""
    present = _count(rows, index)
    return _count(rows[holds], index) / present.clip(lower=1), present > 0
