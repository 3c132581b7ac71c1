"""Experiments side by side: the RAD paper's Tables 2, 4 and 5, and its Figures 8, 9 and 14."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from rayrag.metrics.intervals import paired_difference
from rayrag.report.drawing import curves
from rayrag.report.parts import Picture, Table
from rayrag.report.runs.cells import BANDS, INTERVALS, SIGNIFICANCE, compared, difference_columns, percent, points
from rayrag.report.runs.detection import OWN_CANDIDATES, by_generator
from rayrag.report.runs.experiment import ALL, Experiment, result_settings
from rayrag.report.runs.quality import METRICS, RATES, measured
from rayrag.report.runs.setup import model_name
from rayrag.report.styles import arm_styles
from rayrag.report.terminal import METRIC_NAMES


def differences(experiments: Sequence[Experiment]) -> Table:
    header = ["Setting", *(experiment.name for experiment in experiments)]
    rows = _differing("", [result_settings(experiment.first) for experiment in experiments])
    return Table("differences", "The settings in which they differ", [header, *rows], names=len(header))


def _differing(key: str, values: list[Any]) -> Iterator[list[str]]:
    if all(value == values[0] for value in values):
        return
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        for name in values[0]:
            yield from _differing(f"{key}.{name}".lstrip("."), [value[name] for value in values])
    else:
        yield [key, *map(_setting, values)]


def _setting(value: Any) -> str:
    if isinstance(value, dict) and "plugin" in value:
        return model_name(value)
    if isinstance(value, dict | list):
        return ", ".join(map(_setting, value)) or "none"
    return model_name({"model": str(value)}) if value is not None else "none"


def pictures(experiments: Sequence[Experiment]) -> Iterator[Picture]:
    styles = arm_styles(arm for experiment in experiments for arm in experiment.arms)
    human = [(e.name, e, e.by_loop(e.arms, ["human@20"])) for e in experiments]
    accuracy = [(e.name, e, e.by_loop(e.filters, ["detector_accuracy"])) for e in experiments]
    recall = [(f"{e.name}: {n}", e, e.by_loop(e.filters, [m])) for e in experiments for m, n in by_generator(e).items()]
    for name, title, parts, note in (
        ("human-share", "Human@20", human, BANDS),
        ("detector-accuracy", "Accuracy on the candidates", accuracy, f"{OWN_CANDIDATES} {BANDS}"),
        ("recall-by-generator", "Recall by generator", recall, f"{OWN_CANDIDATES} {BANDS}"),
    ):
        shown = [(heading, rows.assign(run=e.name)) for heading, e, rows in parts if len(rows)]
        values = pd.concat(rows for _, rows in shown) if shown else parts[0][2]
        limits = 100 * values.low.min() - 1 if name == "detector-accuracy" else 0, 101
        panels = [curves(heading, rows, "arm", styles, limits=limits) for heading, rows in shown]
        yield Picture(name, title, panels, values, note)


def last_loops(experiments: Sequence[Experiment]) -> Table:
    metrics = measured(experiments, (*METRICS, *RATES))
    rows, values = [["Run", "Loop", "Arm", "Against", *map(METRIC_NAMES.__getitem__, metrics)]], []
    for at, experiment in enumerate(experiments):
        earlier = [e for e in experiments[:at] if e.has_questions_of(experiment)]
        for arm, loop in experiment.first.loops.items():
            other = next((e for e in earlier if e.first.loops.get(arm) == loop), None)
            rows.append([experiment.name, str(loop), arm, other.name if other else ""])
            for metric in metrics:
                estimate = experiment.estimate(arm, loop, metric)
                ratios = [e.ratio(arm, loop, metric) for e in (experiment, other) if e]
                difference = paired_difference(*ratios) if other else None
                rows[-1].append(compared(estimate, difference))
                if estimate:
                    key = {"run": experiment.name, "arm": arm, "loop": loop, "metric": metric, "against": rows[-1][3]}
                    values.append(key | estimate._asdict() | difference_columns(difference))
    paired = "Where an earlier run has the same arm, loops and questions, the difference from it is under each value."
    note = f"In percent. {INTERVALS} {paired} {SIGNIFICANCE}"
    return Table("last-loop", "Each run's last loop", rows, pd.DataFrame(values), note, 4)


def decline(experiments: Sequence[Experiment]) -> Table:
    rows, values = [["Run", "Data set", "Metric", "Loop 1", "Halfway", "Last loop", "Change"]], []
    for experiment in (experiment for experiment in experiments if "none" in experiment.arms):
        last = experiment.last_of("none")
        loops = {"loop_1": 1, "halfway": math.ceil(last / 2), "last_loop": last}
        for dataset in [*experiment.datasets, ALL] if experiment.datasets[1:] else [ALL]:
            for metric in measured([experiment], ("acc@5", "em")):
                found = {name: experiment.estimate("none", loop, metric, dataset) for name, loop in loops.items()}
                change = paired_difference(*(experiment.ratio("none", n, metric, dataset) for n in (last, 1)))
                cells = [*(percent(estimate, "\n") for estimate in found.values()), points(change, "\n")]
                rows.append([experiment.name, dataset, METRIC_NAMES[metric], *cells])
                key = {"run": experiment.name, "dataset": dataset, "metric": metric}
                values.append(key | {name: e and e.value for name, e in found.items()} | difference_columns(change))
    note = f"In percent. {INTERVALS} {SIGNIFICANCE}"
    return Table("decline", "Without a filter, from the first loop to the last", rows, pd.DataFrame(values), note, 3)
