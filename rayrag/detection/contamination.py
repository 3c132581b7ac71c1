"""LLM text in a sample that was taken as human. A few percent of it push the threshold up among the LLM scores."""

from collections.abc import Sequence

import numpy as np

_LEAST_LLM_SCORES = 20
_LARGEST_SHARE = 0.15


def suspected_llm_text(scores: Sequence[float], llm_scores: Sequence[float], fpr: float) -> set[int]:
    """The positions of the texts that best explain a pile of scores where known LLM text lies.

    Half of all LLM text scores above the LLM median, and next to no human text, so twice the count there estimates
    how much there is. Nothing is suspected if false positives at the target rate could make that count. Nor is it
    where a weak detector is as likely a cause: the estimate is large, or more text lies in the lower part of the
    LLM range than such a pile would put there.
    """
    if len(llm_scores) < _LEAST_LLM_SCORES:
        return set()
    values = np.asarray(scores)
    in_range, above_median = (int((values > np.quantile(llm_scores, level)).sum()) for level in (0.1, 0.5))
    count, false_alarms = 2 * above_median, fpr * len(values)
    is_a_pile = above_median > max(4, false_alarms) and in_range <= 0.9 * count + 2 * false_alarms
    if not is_a_pile or count > _LARGEST_SHARE * len(values):
        return set()
    # Each of `count` evenly spaced LLM quantiles claims the highest free text that it reaches, or that lies above it.
    order, suspects, at = np.argsort(-values), set(), 0
    for level in np.quantile(llm_scores, 1 - np.arange(1, count + 1) / (count + 1)):
        if at < above_median or values[order[at]] >= level:
            suspects.add(int(order[at]))
            at += 1
    return suspects
