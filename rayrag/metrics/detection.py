"""How well scores separate LLM text from human text."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import beta
from sklearn.metrics import roc_auc_score, roc_curve

from rayrag.storage.arrays import Array

_RATES = {"tpr_at_1_fpr": 0.01, "tpr_at_5_fpr": 0.05}
_RESAMPLES = 500
_LEAST_UNITS = 5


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
    for _ in range(_RESAMPLES if len(np.unique(truth)) == 2 and count >= _LEAST_UNITS else 0):
        weights = np.bincount(random.integers(count, size=count), minlength=count)[unit]
        true, false = (np.bincount(level, weights * side).cumsum() for side in (truth, ~truth))
        if true[-1] and false[-1]:
            tpr, fpr = true / true[-1], false / false[-1]
            draws["auroc"].append(float(np.trapezoid(tpr, fpr)))
            for name, rate in _RATES.items():
                draws[name].append(float(tpr[fpr <= rate].max()))
    return draws


def decision_metrics(is_llm: ArrayLike, flagged: ArrayLike, abstained: ArrayLike, units: ArrayLike) -> dict[str, Any]:
    """An abstention is kept, so it counts as not flagged."""
    truth, said, unit = np.asarray(is_llm, bool), np.asarray(flagged, bool), np.unique(units, return_inverse=True)[1]
    everyone = np.ones_like(truth)
    outcomes = {
        "accuracy": (truth == said, everyone),
        "fpr": (said, ~truth),
        "recall": (said, truth),
        "abstained": (np.asarray(abstained, bool), everyone),
    }
    defined = {name: (holds[among], unit[among]) for name, (holds, among) in outcomes.items() if among.any()}
    shares = {name: float(defined[name][0].mean()) if name in defined else None for name in outcomes}
    return shares | {"intervals": {name: _share_interval(*rows) for name, rows in defined.items()}}


def _share_interval(holds: Array, unit: Array) -> list[float]:
    """Clopper and Pearson's, which unlike the bootstrap's is not empty at 0%. Where the rows of a unit agree more
    than chance would have it, they count as so many fewer (Korn and Graubard)."""
    share, count = holds.mean(), float(len(holds))
    if variance := np.square(np.bincount(unit, holds - share)).sum() / count**2:
        count = min(count, share * (1 - share) / variance)
    hits, misses = share * count, (1 - share) * count
    return [
        float(beta.ppf(0.025, hits, misses + 1)) if hits else 0.0,
        float(beta.ppf(0.975, hits + 1, misses)) if misses else 1.0,
    ]
