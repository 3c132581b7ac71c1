"""Runs that differ only in their seed, as one body of results."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rayrag.config.schema import UNDETECTED_ARMS
from rayrag.hashing import fingerprint
from rayrag.metrics.intervals import Difference, Estimate, Ratio, bootstrap_ratio, paired_difference
from rayrag.report.runs.counts import Counts, count_run
from rayrag.report.runs.stored import StoredRun

ALL = "all"
_NO_RESULT = ("note", "report", "likelihoods", "human_at", "reuse", "reuse_from", "fetch", "resources")


class Experiment:
    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.runs, self.first = runs, runs[0]
        self.name = f"{runs[0].name} ({len(runs)} seeds)" if runs[1:] else runs[0].name
        self.arms = list(self.first.loops)
        self.filters = [arm for arm in self.arms if arm not in UNDETECTED_ARMS]
        self.last = max(self.first.loops.values())
        self.datasets = list(self.first.questions.dataset.unique())

    @cached_property
    def by_seed(self) -> list[Counts]:
        return list(map(count_run, self.runs))

    def last_of(self, *arms: str) -> int:
        """The last loop that all have finished, of those that the run has."""
        return min(self.first.loops.get(arm, self.last) for arm in arms)

    def ratio(self, arm: str, loop: int, metric: str, dataset: str = ALL) -> Ratio:
        """Summed over the seeds, so that the question stays the unit. All zeros where nothing defines it."""
        found = (counts.get((arm, loop), {}).get(metric) for counts in self.by_seed)
        sums = sum((np.array(ratio, float) for ratio in found if ratio), np.zeros((2, len(self.first.keys))))
        return Ratio(*(sums if dataset == ALL else sums[:, self.first.keys.get_level_values("dataset") == dataset]))

    def estimate(self, arm: str, loop: int, metric: str, dataset: str = ALL) -> Estimate | None:
        return bootstrap_ratio(*self.ratio(arm, loop, metric, dataset))

    def difference(self, arm: str, other: str, loop: int, metric: str, dataset: str = ALL) -> Difference | None:
        return paired_difference(*(self.ratio(side, loop, metric, dataset) for side in (arm, other)))

    def by_loop(self, arms: Iterable[str], metrics: Iterable[str]) -> pd.DataFrame:
        rows = [
            (arm, loop, metric, *estimate)
            for arm, metric in itertools.product(arms, metrics)
            for loop in range(1, self.first.loops[arm] + 1)
            if (estimate := self.estimate(arm, loop, metric))
        ]
        return pd.DataFrame(rows, columns=["arm", "loop", "metric", *Estimate._fields])

    def has_questions_of(self, other: Experiment) -> bool:
        return bool(self.first.questions.drop(columns="answers").equals(other.first.questions.drop(columns="answers")))


def result_settings(run: StoredRun) -> dict[str, Any]:
    """Those that can change a result."""
    settings = {key: value for key, value in run.config.items() if key not in _NO_RESULT}
    detectors = {arm: detector for arm, detector in run.config["detectors"].items() if arm in run.loops}
    return settings | {"detectors": detectors, "finished loops": [f"{arm} {n}" for arm, n in run.loops.items()]}


def experiments_of(runs: Sequence[StoredRun]) -> list[Experiment]:
    """Runs with one seed are not pooled, as they may share their very generations."""
    groups: dict[tuple[str, int], list[StoredRun]] = {}
    for run in runs:
        same = fingerprint(*(side | {"seed": 0} for side in (result_settings(run), run.manifest["identity"])))
        homes = (groups.setdefault((same, repeat), []) for repeat in itertools.count())
        next(home for home in homes if all(other.config["seed"] != run.config["seed"] for other in home)).append(run)
    return list(map(Experiment, groups.values()))
