"""AUROC, TPR at 1% FPR and accuracy for each pairing, and the paper's Table 3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from rayrag.detection.policy import ABSTAIN, LLM
from rayrag.metrics.detection import decision_metrics, ranking_metrics, resampled_ranking_metrics
from rayrag.paraphrase.pairings import PAIRING

RANKING = ("auroc", "tpr_at_1_fpr")
METRICS = (*RANKING, "accuracy")
POOLED = ["watermarked", "paraphraser", "round", "pairing"]
_TABLE_3 = {"hdoc_pp": "pp", "hpp_pp": "hp_pp", "full": "f_pp"}


def pairing_metrics(scores: pd.DataFrame, has_threshold: bool) -> pd.DataFrame:
    cells = scores.groupby(PAIRING)
    return pd.DataFrame([dict(zip(PAIRING, key, strict=True)) | _figures([rows], has_threshold) for key, rows in cells])


def table_3(scores: pd.DataFrame, has_threshold: bool) -> pd.DataFrame:
    """Means over sources and generators, at the first round and the last. Changes are shares of the earlier value."""
    rows = []
    for (watermarked, paraphraser), group in scores[scores["round"] > 0].groupby(["watermarked", "paraphraser"]):
        for number in sorted({1, group["round"].max()}):
            figures = {}
            for pairing, name in _TABLE_3.items():
                mine = group[(group["round"] == number) & (group.pairing == pairing)]
                figures[pairing] = _figures([c for _, c in mine.groupby(["source", "generator"])], has_threshold)
                key = {"watermarked": watermarked, "paraphraser": paraphraser, "data": f"{name}{number}"}
                rows.append(key | figures[pairing])
            for other, metric in ((other, metric) for other in ("hdoc_pp", "hpp_pp") for metric in METRICS):
                before = figures[other][metric]
                rows[-1][f"{metric}_change_from_{other}"] = figures["full"][metric] / before - 1 if before else None
    return pd.DataFrame(rows)


def roc_curves(scores: pd.DataFrame) -> pd.DataFrame:
    curves = []
    for key, rows in scores.groupby(PAIRING):
        fpr, tpr, _ = roc_curve(rows.label == LLM, rows.llm_score)
        curves.append(pd.DataFrame(dict(zip(PAIRING, key, strict=True)) | {"fpr": fpr, "tpr": tpr}))
    return pd.concat(curves, ignore_index=True)


def paired_differences(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Two detectors on the same rows, with sources and generators pooled."""
    rows = []
    for (key, one), (_, other) in zip(before.groupby(POOLED), after.groupby(POOLED), strict=True):
        values, draws = zip(*((_figures([side], True), _draws(side)) for side in (one, other)), strict=True)
        for metric in (*METRICS, "fpr"):
            ends = _interval(np.subtract(draws[1].get(metric, []), draws[0].get(metric, [])))
            figures = {"metric": metric, "without_hpp": values[0][metric], "with_hpp": values[1][metric]}
            change = {"difference": values[1][metric] - values[0][metric], "low": ends[0], "high": ends[1]}
            rows.append(dict(zip(POOLED, key, strict=True)) | figures | change | {"n": len(one)})
    return pd.DataFrame(rows)


def _figures(cells: Sequence[pd.DataFrame], has_threshold: bool) -> dict[str, Any]:
    """A ranking figure is the mean of the cells', and so is each of its resamples. Verdicts are pooled."""
    ranked, draws = [ranking_metrics(c.label == LLM, c.llm_score) for c in cells], list(map(_draws, cells))
    figures: dict[str, Any] = {name: float(np.mean([cell[name] or 0 for cell in ranked])) for name in RANKING}
    intervals = {
        n: _interval(np.mean(list(zip(*(d[n] for d in draws), strict=False)) or np.empty((0, 1)), 1)) for n in RANKING
    }
    rows = pd.concat(cells)
    decided = decision_metrics(rows.label == LLM, rows.verdict == LLM, rows.verdict == ABSTAIN, rows.unit)
    intervals["accuracy"] = decided["intervals"]["accuracy"] if has_threshold else [None, None]
    figures |= {name: decided[name] if has_threshold else None for name in ("accuracy", "fpr", "recall", "abstained")}
    ends = {f"{name}_{end}": intervals[name][at] for name in METRICS for at, end in enumerate(("low", "high"))}
    return figures | ends | {"n": len(rows)}


def _draws(rows: pd.DataFrame) -> dict[str, list[float]]:
    return resampled_ranking_metrics(rows.label == LLM, rows.llm_score, rows.unit)


def _interval(draws: Any) -> list[Any]:
    return list(np.quantile(draws, [0.025, 0.975])) if len(draws) else [None, None]
