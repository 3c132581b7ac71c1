"""LLM text in a sample that was taken as human. A few percent of it push the threshold up among the LLM scores."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

_LEAST_LLM_SCORES = 20
_LARGEST_SHARE = 0.15
_LEAST_GAP = 5  # in log-odds, as a multiple of the distance from the sample's median to its 85th percentile


def suspected_llm_text(probabilities: Sequence[float], llm_probabilities: Sequence[float], fpr: float) -> set[int]:
    """The positions of the texts that best explain a pile of scores where known LLM text lies.

    Half of all LLM text scores above the LLM median, and next to no human text, so twice the count there estimates
    how much there is. Nothing is suspected if false positives at the target rate could make that count. Nor is it
    where a weak detector is as likely a cause: the estimate is large, the LLM median is near the bulk of the sample,
    or more text lies just below that median than such a pile would put there.
    """
    if len(llm_probabilities) < _LEAST_LLM_SCORES:
        return set()
    scores, known = (logit(np.clip(side, 1e-15, 1 - 1e-15)) for side in (probabilities, llm_probabilities))
    in_range, above_median = (int((scores > np.quantile(known, level)).sum()) for level in (0.3, 0.5))
    count, false_alarms = 2 * above_median, fpr * len(scores)
    middle, upper = np.quantile(scores, [0.5, 0.85])
    is_far = np.median(known) - middle > _LEAST_GAP * (upper - middle)
    is_a_pile = above_median > max(4, false_alarms) and in_range <= 0.7 * count + 2 * false_alarms
    if not (is_far and is_a_pile) or count > _LARGEST_SHARE * len(scores):
        return set()
    # Each of `count` evenly spaced LLM quantiles claims the highest text that is left, if that reaches it.
    order, taken = np.argsort(-scores), 0
    for level in np.quantile(known, 1 - np.arange(1, count + 1) / (count + 1)):
        taken += bool(taken < above_median or scores[order[taken]] >= level)
    return set(order[:taken].tolist())
