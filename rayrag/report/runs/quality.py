"""Tables of retrieval and answers: the RAD paper's Table 1, and what it leaves out."""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd

from rayrag.report.parts import Table
from rayrag.report.runs.cells import INTERVALS, SIGNIFICANCE, compared, difference_columns, points
from rayrag.report.runs.experiment import ALL, Experiment
from rayrag.report.terminal import METRIC_NAMES, shown_loops

METRICS = ("acc@5", "em", "em_llm", "human@20", "human@5")
RATES = ("fpr", "recall")


def quality_tables(experiment: Experiment) -> Iterator[Table]:
    loops = shown_loops(range(1, experiment.last + 1))
    yield _by_arm(experiment, "table-1", "Table 1: retrieval and answers", "Loop", {str(n): (n, ALL) for n in loops})
    if experiment.datasets[1:]:
        groups = {dataset: (experiment.last, dataset) for dataset in experiment.datasets}
        yield _by_arm(experiment, "table-1-by-dataset", f"Loop {experiment.last}, by data set", "Data set", groups)
    yield _between_filters(experiment)
    if experiment.runs[1:]:
        yield _seeds(experiment)


def measured(experiments: Sequence[Experiment], metrics: Sequence[str]) -> list[str]:
    """Those that have a value in some loop."""
    steps = [(experiment, arm, loop) for experiment in experiments for arm, loop in experiment.first.steps]
    return [name for name in metrics if any(e.ratio(arm, loop, name).denominators.any() for e, arm, loop in steps)]


def _by_arm(experiment: Experiment, name: str, title: str, heading: str, groups: dict[str, tuple[int, str]]) -> Table:
    metrics = measured([experiment], METRICS)
    rows, values = [[heading, "Arm", *map(METRIC_NAMES.__getitem__, metrics)]], []
    for label, (loop, dataset) in groups.items():
        for at, arm in enumerate(arm for arm, last in experiment.first.loops.items() if loop <= last):
            rows.append(["" if at else label, arm])
            for metric in metrics:
                estimate = experiment.estimate(arm, loop, metric, dataset)
                difference = None if arm == "none" else experiment.difference(arm, "none", loop, metric, dataset)
                rows[-1].append(compared(estimate, difference))
                if estimate:
                    key = {"arm": arm, "loop": loop, "dataset": dataset, "metric": metric}
                    values.append(key | estimate._asdict() | difference_columns(difference))
    is_paired = "none" in experiment.arms and experiment.arms[1:]
    paired = f" Under a filter's value is its difference from none, in points. {SIGNIFICANCE}" if is_paired else ""
    return Table(name, title, rows, pd.DataFrame(values), f"In percent. {INTERVALS}{paired}", 2)


def _between_filters(experiment: Experiment) -> Table:
    metrics = measured([experiment], (*METRICS, *RATES))
    rows, values = [["Loop", "Arm", "Minus", *map(METRIC_NAMES.__getitem__, metrics)]], []
    for other, arm in itertools.combinations((arm for arm in experiment.arms if arm != "none"), 2):
        loop = experiment.last_of(arm, other)
        differences = {metric: experiment.difference(arm, other, loop, metric) for metric in metrics}
        rows.append([str(loop), arm, other, *(points(difference, "\n") for difference in differences.values())])
        key = {"arm": arm, "other": other, "loop": loop}
        values += [key | {"metric": metric} | found._asdict() for metric, found in differences.items() if found]
    note = f"Paired differences in points. {INTERVALS} {SIGNIFICANCE} There is no correction for the number of tests."
    return Table("between-filters", "One filter against another", rows, pd.DataFrame(values), note, 3)


def _seeds(experiment: Experiment) -> Table:
    loop, metrics = experiment.last, measured([experiment], (*METRICS, *RATES))
    rows, values = [["Arm", *map(METRIC_NAMES.__getitem__, metrics)]], []
    for arm in (arm for arm in experiment.arms if experiment.last_of(arm) == loop):
        rows.append([arm])
        for metric in metrics:
            ratios = filter(None, (counts[arm, loop].get(metric) for counts in experiment.by_seed))
            each = pd.Series([top.sum() / bottom.sum() for top, bottom in ratios if bottom.any()], dtype=float)
            if len(each) < 2:
                rows[-1].append("-")
                continue
            spread = each.agg(["mean", "std", "min", "max"])
            rows[-1].append("{mean:.1f} ± {std:.1f}\n{min:.1f} to {max:.1f}".format(**100 * spread))
            values.append({"arm": arm, "loop": loop, "metric": metric, "seeds": len(each), **spread})
    note = "The mean, the standard deviation and the range of the seeds, in percent."
    return Table("seeds", f"Loop {loop}, over {len(experiment.runs)} seeds", rows, pd.DataFrame(values), note)
