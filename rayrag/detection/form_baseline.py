"""A detector that reads form alone. Where it does well, a good score proves little about authorship."""

import math
from collections.abc import Sequence

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 5


def cross_validated_form_scores(texts: Sequence[str], is_llm: Sequence[bool]) -> list[float]:
    """Not a number where a class has too few texts."""
    if min(sum(is_llm), len(is_llm) - sum(is_llm)) < _FOLDS:
        return [math.nan] * len(texts)
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return list(cross_val_predict(model, list(map(_form, texts)), is_llm, cv=folds, method="decision_function"))


def _form(text: str) -> list[float]:
    """Length counts twice, so that a class of one fixed length can be told from one on both sides of it."""
    length = math.log1p(len(text.split()))
    return [length, length**2, text[:1].isupper(), text.rstrip("\"')").endswith((".", "!", "?"))]
