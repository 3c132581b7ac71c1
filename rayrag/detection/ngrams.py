"""A linear model over hashed words and pairs of words. Its mistakes are other than a transformer's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from rayrag.storage.arrays import Array

NGRAMS = "ngrams.npy"
_BUCKETS = 1 << 18


def fit_ngrams(texts: Sequence[str], is_llm: Sequence[bool], weight: float) -> Array:
    """Two rows: each bucket's IDF, and what it adds to the classifier's log-odds. No word is stored."""
    counts = _counts(texts)
    frequency = np.bincount(counts.indices, minlength=_BUCKETS)
    idf = np.log((1 + len(texts)) / (1 + frequency)) + 1
    model = LogisticRegression(alpha=0.1, class_weight="balanced", fit_intercept=False, tol=1e-7, max_iter=1000)
    return np.stack([idf, weight * model.fit(_features(counts, idf), is_llm).coef_[0]]).astype(np.float32)


def ngram_log_odds(model: Array, texts: Sequence[str]) -> Array:
    return np.asarray(_features(_counts(texts), model[0]) @ model[1].astype(float))


def _counts(texts: Sequence[str]) -> Any:
    hashing = HashingVectorizer(
        token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), n_features=_BUCKETS, alternate_sign=False, norm=None
    )
    return hashing.transform(texts)


def _features(counts: Any, idf: Array) -> Any:
    features = counts.copy()
    features.data = (1 + np.log(features.data)) * idf[features.indices]
    return normalize(features)
