"""How well scores separate LLM text from human text."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

_RATES = {"tpr_at_1_fpr": 0.01, "tpr_at_5_fpr": 0.05}
_RESAMPLES = 500


def ranking_metrics(is_llm: ArrayLike, scores: ArrayLike) -> dict[str, float | None]:
    """A TPR is that of the best ROC point within the FPR, without interpolation."""
    if len(np.unique(is_llm)) < 2:
        return dict.fromkeys(["auroc", *_RATES])
    fpr, tpr, _ = roc_curve(is_llm, scores, drop_intermediate=False)
    rates = {name: float(tpr[fpr <= rate].max()) for name, rate in _RATES.items()}
    return {"auroc": float(roc_auc_score(is_llm, scores)), **rates}


def ranking_intervals(is_llm: ArrayLike, scores: ArrayLike, units: ArrayLike) -> dict[str, list[float]]:
    draws = resampled_ranking_metrics(is_llm, scores, units)
    return {name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in draws.items() if values}


def resampled_ranking_metrics(is_llm: ArrayLike, scores: ArrayLike, units: ArrayLike) -> dict[str, list[float]]:
    """By the bootstrap over units, such as documents, whose rows are not independent. The draws depend on the
    units alone, so those of two detectors are paired."""
    truth, unit = np.asarray(is_llm, bool), np.unique(units, return_inverse=True)[1]
    level = np.unique(-np.asarray(scores, float), return_inverse=True)[1] + 1
    draws: dict[str, list[float]] = {name: [] for name in ("auroc", *_RATES)}
    random, count = np.random.default_rng(0), unit.max(initial=0) + 1
    for _ in range(_RESAMPLES if len(np.unique(truth)) == 2 else 0):
        weights = np.bincount(random.integers(count, size=count), minlength=count)[unit]
        true, false = (np.bincount(level, weights * side).cumsum() for side in (truth, ~truth))
        if true[-1] and false[-1]:
            tpr, fpr = true / true[-1], false / false[-1]
            draws["auroc"].append(float(np.trapezoid(tpr, fpr)))
            for name, rate in _RATES.items():
                draws[name].append(float(tpr[fpr <= rate].max()))
    return draws


def decision_metrics(is_llm: ArrayLike, flagged: ArrayLike, abstained: ArrayLike) -> dict[str, Any]:
    """With exact binomial intervals, which unlike the bootstrap's are not empty when nothing was flagged.
    An abstention is kept, so it counts as not flagged."""
    truth, said = np.asarray(is_llm, dtype=bool), np.asarray(flagged, dtype=bool)
    outcomes = {
        "accuracy": truth == said,
        "fpr": said[~truth],
        "recall": said[truth],
        "abstained": np.asarray(abstained),
    }
    tests = {name: binomtest(int(values.sum()), len(values)) for name, values in outcomes.items() if len(values)}
    intervals = {name: list(map(float, test.proportion_ci())) for name, test in tests.items()}
    return {name: float(tests[name].statistic) if name in tests else None for name in outcomes} | {
        "intervals": intervals
    }
