"""A detector that reads form alone. Where it does well, a good score proves little about authorship."""

import math
from collections.abc import Sequence

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def form_scores(train_texts: Sequence[str], is_llm: Sequence[bool], texts: Sequence[str]) -> list[float]:
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(list(map(_form, train_texts)), is_llm)
    return list(model.predict_proba(list(map(_form, texts)))[:, 1])


def _form(text: str) -> list[float]:
    return [math.log1p(len(text.split())), text[:1].isupper(), text.rstrip("\"')").endswith((".", "!", "?"))]
