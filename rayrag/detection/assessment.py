"""A detector's figures on labelled texts, as a whole and by any column."""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rayrag.corpus.labelled import Labelled
from rayrag.detection.form_baseline import cross_validated_form_scores
from rayrag.detection.policy import ABSTAIN, HUMAN, LLM, Decision
from rayrag.metrics.detection import decision_metrics, ranking_intervals, ranking_metrics

_LENGTH_EDGES = (0, 30, 50, 80, 130, 300, 1000, float("inf"))
MAX_GROUPS = 200


def scored_table(texts: Sequence[Labelled], decisions: Sequence[Decision]) -> pd.DataFrame:
    """No text is in it."""
    table = pd.DataFrame(decisions, columns=Decision._fields)
    table["spans"] = [list(map(list, spans)) for spans in table.spans]
    table.insert(0, "id", [text.id for text in texts])
    table["label"] = [LLM if text.is_llm else HUMAN for text in texts]
    table["words"] = [len(text.text.split()) for text in texts]
    names = [f"{low}-{high - 1}".replace("-inf", "+") for low, high in itertools.pairwise(_LENGTH_EDGES)]
    table["length"] = pd.cut(table.words, _LENGTH_EDGES, right=False, labels=names)
    table["form_score"] = cross_validated_form_scores([t.text for t in texts], [t.is_llm for t in texts])
    table["unit"] = [text.document or text.question or f"row {at}" for at, text in enumerate(texts)]
    facts = pd.DataFrame([text.facts or {} for text in texts]).fillna("")
    return table.join(facts.drop(columns=table.columns, errors="ignore"))


def assess(table: pd.DataFrame, by: Sequence[str], has_threshold: bool = True) -> dict[str, Any]:
    breakdowns = {column: _breakdown(table, column, has_threshold) for column in by}
    return _figures(table, has_threshold) | {"by": breakdowns}


def _breakdown(table: pd.DataFrame, column: str, has_threshold: bool) -> dict[str, Any]:
    """A group without human texts, such as a generator's, is set against all of them. Not so a band of length."""
    human = table[table.label == HUMAN]
    is_of_llms = column == "generator" or (human[column] == "").all()
    groups = (table.drop(human.index) if is_of_llms else table).groupby(column, observed=True)
    figures = {}
    for value, rows in sorted(groups, key=lambda group: int(group[0]) if str(group[0]).isdecimal() else 0):
        lacks_humans = column != "length" and (rows.label == LLM).all()
        figures[str(value)] = _figures(pd.concat([rows, human]) if lacks_humans else rows, has_threshold)
    return figures


def _figures(table: pd.DataFrame, has_threshold: bool) -> dict[str, Any]:
    is_llm = table.label == LLM
    decided = decision_metrics(is_llm, table.verdict == LLM, table.verdict == ABSTAIN, table.unit)
    intervals = decided.pop("intervals")
    has_form = table.form_score.notna().all()
    return {
        **ranking_metrics(is_llm, table.llm_score),
        **(decided if has_threshold else dict.fromkeys(decided)),
        "form_only_auroc": ranking_metrics(is_llm, table.form_score)["auroc"] if has_form else None,
        "human_texts": int((~is_llm).sum()),
        "llm_texts": int(is_llm.sum()),
        "intervals": ranking_intervals(is_llm, table.llm_score, table.unit) | (intervals if has_threshold else {}),
    }
