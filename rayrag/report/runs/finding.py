"""What a run found, in words and in one picture."""

from collections.abc import Iterator

from rayrag.metrics.intervals import Estimate
from rayrag.report.drawing import curves
from rayrag.report.parts import Picture
from rayrag.report.runs.cells import BANDS
from rayrag.report.runs.counts import TOP
from rayrag.report.runs.experiment import Experiment
from rayrag.report.styles import arm_styles

_HUMAN = f"human@{TOP}"


def sentences(experiment: Experiment) -> Iterator[str]:
    """One for each arm, the unfiltered one first."""
    last = experiment.last
    if (top := experiment.estimate("none", last, _HUMAN)) and (five := experiment.estimate("none", last, "human@5")):
        shares = f"{top.value:.0%} of the top {TOP} passages, and {five.value:.0%} of the top 5"
        yield f"Without a filter, people wrote {shares}, in loop {last}."
    for arm in (arm for arm in experiment.arms if arm != "none"):
        if top := experiment.estimate(arm, last, _HUMAN):
            yield " ".join(_of_filter(experiment, arm, top))
        else:
            yield f"{arm} kept no passage in loop {last}."


def _of_filter(experiment: Experiment, arm: str, top: Estimate) -> Iterator[str]:
    last = experiment.last
    gain, against = experiment.difference(arm, "none", last, _HUMAN), f" in loop {last}"
    if gain and gain.is_significant:
        against = f", {100 * abs(gain.value):.0f} points {'more' if gain.value > 0 else 'less'} than without a filter"
    elif gain:
        against = ", which is not significantly different from no filter"
    yield f"With {arm}, people wrote {top.value:.0%} of the top {TOP}{against}."
    if arm == "oracle":
        yield "It knows who wrote what, and is the ceiling."
    elif (fpr := experiment.estimate(arm, last, "fpr")) and (recall := experiment.estimate(arm, last, "recall")):
        yield f"It flagged {recall.value:.0%} of the LLM candidates and {fpr.value:.1%} of the human ones."
    short, empty = (experiment.estimate(arm, last, metric) for metric in ("short", "empty_context"))
    unfiltered = experiment.estimate("none", last, "short")
    # A filter that keeps next to nothing would otherwise look good.
    if short and empty and (empty.value or short.value > (unfiltered.value if unfiltered else 0)):
        nothing = f", and {empty.value:.0%} with none" if empty.value else ""
        yield f"It left {short.value:.0%} of the questions with under {TOP} passages{nothing}."


def human_share(experiment: Experiment) -> Picture:
    rows, styles = experiment.by_loop(experiment.arms, [_HUMAN, "human@5"]), arm_styles(experiment.arms)
    panels = [
        curves(metric.capitalize(), mine, "arm", styles, "Written by people, %", (0, 102))
        for metric, mine in rows.groupby("metric", sort=False)
    ]
    return Picture("human-share", "The human share of the passages that are kept", panels, rows, BANDS)
