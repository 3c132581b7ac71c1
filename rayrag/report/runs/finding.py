"""What a run found, in words and in one picture."""

from collections.abc import Iterator

from rayrag.metrics.intervals import Difference
from rayrag.report.drawing import curves
from rayrag.report.parts import Picture
from rayrag.report.runs.cells import BANDS
from rayrag.report.runs.experiment import Experiment
from rayrag.report.runs.stored import TOP
from rayrag.report.styles import arm_styles

_HUMAN = f"human@{TOP}"


def sentences(experiment: Experiment) -> Iterator[str]:
    """One for each arm, the unfiltered one first."""
    last, depth = experiment.last_of("none"), experiment.first.depth
    if (top := experiment.estimate("none", last, _HUMAN)) and (five := experiment.estimate("none", last, "human@5")):
        shares = f"{top.value:.0%} of the top {depth} passages, and {five.value:.0%} of the top 5"
        yield f"Without a filter, people wrote {shares}, in loop {last}."
    for arm in (arm for arm in experiment.arms if arm != "none"):
        loop = experiment.last_of(arm, "none")
        if top := experiment.estimate(arm, loop, _HUMAN):
            gain = experiment.difference(arm, "none", loop, _HUMAN)
            when = "" if gain and loop == last else f" in loop {loop}"
            opening = f"With {arm}, people wrote {top.value:.0%} of the top {depth}{when}{_against_none(gain)}."
            yield " ".join([opening, *_errors(experiment, arm, loop), *_shortfall(experiment, arm, loop)])
        else:
            yield f"{arm} kept no passage in loop {loop}."


def _against_none(gain: Difference | None) -> str:
    if gain and gain.is_significant:
        return f", {100 * abs(gain.value):.0f} points {'more' if gain.value > 0 else 'less'} than without a filter"
    return ", which is not significantly different from no filter" if gain else ""


def _errors(experiment: Experiment, arm: str, loop: int) -> Iterator[str]:
    recall, fpr, on_used = (experiment.estimate(arm, loop, metric) for metric in ("recall", "fpr", "fpr_all"))
    rates = [f"{rate.value:.1%} of the {kind} candidates" for kind, rate in (("LLM", recall), ("human", fpr)) if rate]
    if arm == "oracle":
        yield "It knows who wrote what, and is the ceiling."
    elif rates:
        yield f"It flagged {' and '.join(rates)}."
    if on_used and not fpr:
        yield "It has no FPR, as it was trained or calibrated on every human candidate."


def _shortfall(experiment: Experiment, arm: str, loop: int) -> Iterator[str]:
    """A filter that keeps next to nothing would otherwise look good."""
    short, empty, kept = (experiment.estimate(arm, loop, metric) for metric in ("short", "empty_context", "kept"))
    unfiltered, depth = experiment.estimate("none", loop, "kept"), experiment.first.depth
    if short and empty and kept and kept.value < (unfiltered.value if unfiltered else depth):
        nothing = f", and {empty.value:.0%} with none" if empty.value else ""
        left = f"{short.value:.0%} of the questions with under {depth} passages{nothing}"
        yield f"It left {left}; the mean is {kept.value:.1f}."


def human_share(experiment: Experiment) -> Picture:
    rows, styles = experiment.by_loop(experiment.arms, [_HUMAN, "human@5"]), arm_styles(experiment.arms)
    panels = [
        curves(metric.capitalize(), mine, "arm", styles, "Written by people, %", (0, 102))
        for metric, mine in rows.groupby("metric", sort=False)
    ]
    return Picture("human-share", "The human share of the passages that are kept", panels, rows, BANDS)
