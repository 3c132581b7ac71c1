"""Who wrote what is retrieved, how alike it is, and what it reads like."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from rayrag.config.schema import MODES
from rayrag.corpus.records import QUESTION
from rayrag.report.drawing import curves, whole_numbers
from rayrag.report.parts import Panel, Part, Picture, Table, Text
from rayrag.report.runs.cells import BANDS
from rayrag.report.runs.experiment import Experiment
from rayrag.report.runs.stored import TOP, StoredRun
from rayrag.report.styles import HUMAN_COLOUR, MODE_COLOURS, arm_styles

_AUTHORS = {f"human@{TOP}": ("Human", HUMAN_COLOUR)} | {
    f"share/{mode}": (f"LLM: {mode.upper()}", colour) for mode, colour in MODE_COLOURS.items()
}


def retrieved_parts(experiment: Experiment) -> Iterator[Part]:
    shares = experiment.by_loop(experiment.arms, _AUTHORS)
    panels = [Panel(arm, partial(_stacked, mine)) for arm, mine in shares.groupby("arm", sort=False)]
    yield Picture(
        "top-20",
        f"Who wrote the top {experiment.first.depth}",
        panels,
        shares,
        "After filtering.",
        3 + (len(panels) == 4),
    )
    alike = experiment.by_loop(experiment.arms, ["self_bleu"])
    if alike.empty:
        yield Text(["No Self-BLEU: it needs two kept passages or more, and the index that holds the human ones."])
    else:
        panel = curves("", alike, "arm", arm_styles(experiment.arms), "Self-BLEU, %", (0, None))
        yield Picture("diversity", "How alike the top 5 are", [panel], alike, f"Higher is less diverse. {BANDS}")


def examples(run: StoredRun) -> Table:
    """They are the first of their kind, and not chosen for what they show."""
    written = run.generated[run.generated.arm == run.first_arm].merge(run.questions, on=QUESTION)
    firsts = written.sort_values(["generator", "loop"], kind="stable").drop_duplicates("mode").set_index("mode")
    rows = [[m.upper(), *firsts.loc[m, ["generator", "question", "text"]]] for m in MODES if m in firsts.index]
    header, note = ["Mode", "Generator", "Question", "Passage"], f"The first of each mode in arm {run.first_arm}."
    return Table("examples", "What the generators wrote", [header, *rows], note=note, names=4)


def _stacked(shares: pd.DataFrame, axes: Any) -> None:
    heights = 100 * shares.pivot(index="loop", columns="metric", values="value")[list(_AUTHORS)]
    bottoms = heights.cumsum(axis=1) - heights
    for metric, (label, colour) in _AUTHORS.items():
        if heights[metric].any():
            axes.bar(heights.index, heights[metric], 0.86, bottom=bottoms[metric], color=colour, label=label)
    axes.set(xlabel="Loop", ylabel="%", ylim=(0, 100))
    whole_numbers(axes)
