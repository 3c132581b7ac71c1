"""How well scores separate LLM text from human text."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score, roc_curve


def ranking_metrics(is_llm: ArrayLike, scores: ArrayLike) -> dict[str, float | None]:
    if len(np.unique(is_llm)) < 2:
        return {"auroc": None, "tpr_at_1_fpr": None}
    fpr, tpr, _ = roc_curve(is_llm, scores, drop_intermediate=False)
    return {"auroc": float(roc_auc_score(is_llm, scores)), "tpr_at_1_fpr": float(tpr[fpr <= 0.01].max())}


def decision_metrics(is_llm: ArrayLike, flagged: ArrayLike) -> dict[str, float | None]:
    truth, said = np.asarray(is_llm, dtype=bool), np.asarray(flagged, dtype=bool)
    outcomes = {"accuracy": truth == said, "fpr": said[~truth], "recall": said[truth]}
    return {name: float(values.mean()) if len(values) else None for name, values in outcomes.items()}
