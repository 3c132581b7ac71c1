"""A finished run or detector, in a few lines of text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import yaml

from rayrag.detection.card import figure_rows, summary
from rayrag.detection.folder import read_record
from rayrag.report.table_formats import aligned
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST

_COLUMNS = {
    "acc@5": "Acc@5",
    "em": "EM",
    "em_llm": "EM_llm",
    "human@20": "Human@20",
    "human@5": "Human@5",
    "detector_accuracy": "Accuracy",
    "fpr": "FPR",
    "recall": "Recall",
    "abstained": "Abstained",
}
METRIC_NAMES = _COLUMNS | {"fpr_answer": "FPR on passages with the answer"}
_SEE = ". See"
_PAPER_LOOPS = (1, 2, 5, 10)
_SET_ASIDE = {"empty": "empty", "refusal": "refusals", "no_context": "not written for lack of context"}


def run_summary(run: Location) -> str:
    config = yaml.safe_load((run / "config.yaml").read_bytes())
    with (run / "metrics.csv").open() as file:
        metrics = pd.read_csv(file, dtype={"arm": str, "dataset": str}, keep_default_na=False)
    arms = [arm for arm in config["arms"] if arm in set(metrics.arm)]
    pooled = metrics[metrics.dataset == "all"].set_index(["arm", "loop", "metric"])
    trained = [(arm, run / f"detectors/{arm}") for arm in arms]
    parts = [
        config["note"],
        _table(pooled, arms),
        _by_dataset(metrics, arms),
        "\n".join(_findings(pooled, arms)),
        "\n".join(f"{arm}: {detector_summary(folder)}" for arm, folder in trained if folder.is_folder()),
        _set_aside(run, pooled),
    ]
    return "\n\n".join(part.strip("\n") for part in parts if part)


def detector_summary(folder: Location) -> str:
    record = read_record(folder)
    assert record is not None
    return summary(record)


def evaluation_summary(metrics: dict[str, Any]) -> str:
    header, whole, *_ = figure_rows(metrics)
    lines = [
        f"The detector is {metrics['detector']}.",
        "",
        *(f"{a:<16}{b}" for a, b in zip(header[1:], whole[1:], strict=True)),
    ]
    left_out = metrics["left_out"]
    lines += ["", aligned(figure_rows(metrics, with_intervals=False), 1), "", "Brackets are 95% intervals."]
    if any(left_out.values()):
        used = f"{left_out['used_by_the_detector']:,} texts that the detector was made from"
        lines.append(f"Left out: {left_out['repeated']:,} repeats, and {used}.")
    return "\n".join(lines)


def detector_sentence(folder: Location, status: str = "") -> str:
    """Names the models that a folder's scores came from."""
    identity = {key.rpartition(".")[2]: value for key, value in (folder / MANIFEST).read_json()["identity"].items()}
    model = "one from a folder" if identity.get("model") == "folder" else identity.get("model")
    names = [model, identity.get("plugin") and "a plug-in", identity.get("watermark") and "a watermark test"]
    return f"The detector is {' with '.join(filter(None, names))}{status and f' ({status.partition(_SEE)[0]})'}."


def shown_loops(loops: Sequence[int]) -> list[int]:
    return [loop for loop in loops if len(loops) <= 5 or loop in (*_PAPER_LOOPS, loops[-1])]


def _table(pooled: pd.DataFrame, arms: Sequence[str]) -> str:
    rows = [["Loop", "Arm", *_COLUMNS.values()]]
    for loop in shown_loops(sorted(set(pooled.index.get_level_values("loop")))):
        present = [arm for arm in arms if (arm, loop, "acc@5") in pooled.index]
        for arm in present:
            cells = [_number(_percent(pooled, (arm, loop, metric)), "{:.1f}") for metric in _COLUMNS]
            rows.append([str(loop) if arm == present[0] else "", arm, *cells])
    count = pooled.n.loc[arms[0], 1, "acc@5"]
    return f"Table 1, in percent, over {count} questions\n{aligned(rows)}"


def _by_dataset(metrics: pd.DataFrame, arms: Sequence[str]) -> str | None:
    datasets = [name for name in metrics.dataset.unique() if name != "all"]
    if len(datasets) < 2:
        return None
    last = metrics[metrics.loop == metrics.loop.max()].set_index(["arm", "dataset", "metric"])
    rows = [["Metric", "Arm", *datasets]]
    for metric in ("acc@5", "em", "em_llm", "human@20"):
        for arm in (arm for arm in arms if (arm, "all", metric) in last.index):
            cells = [_number(_percent(last, (arm, dataset, metric)), "{:.1f}") for dataset in datasets]
            rows.append([_COLUMNS[metric], arm, *cells])
    return f"Loop {metrics.loop.max()}, by data set\n{aligned(rows)}"


def _findings(pooled: pd.DataFrame, arms: Sequence[str]) -> Iterator[str]:
    last = pooled.index.get_level_values("loop").max()
    first, end = (_percent(pooled, ("none", loop, "human@5")) for loop in (1, last))
    if first is None or end is None or end >= first:
        return
    yield f"Without a filter, Human@5 fell from {first:.0f} to {_interval(pooled, 'none', last)} by loop {last}."
    for arm in arms:
        if arm != "none" and (held := _percent(pooled, (arm, last, "human@5"))) is not None:
            fpr = _number(_percent(pooled, (arm, last, "fpr")), "{:.1f}%")
            share = (held - end) / (first - end)
            ending = _interval(pooled, arm, last)
            yield f"{arm} ends at {ending}: it wins back {share:.0%} of the fall, at an FPR of {fpr}."
    yield "Brackets are 95% bootstrap intervals over questions."


def _set_aside(run: Location, pooled: pd.DataFrame) -> str:
    markers = [file.read_json() for file in (run / "loops").files()]
    passages, answers = (sum((Counter(m[kind]) for m in markers), Counter()) for kind in ("passages", "answers"))
    metric = pooled.index.get_level_values("metric")
    emptied = round((pooled.value * pooled.n)[metric == "empty_context"].sum())
    verdicts = (file.read_table(["em_llm"])["em_llm"] for file in (run / "answers").files())
    unjudged = f", {sum(v.null_count for v in verdicts)} unjudged" if any(m["judged"] for m in markers) else ""
    dropped = ", ".join(f"{passages[status]} {words}" for status, words in _SET_ASIDE.items())
    return (
        f"Passages: {passages['ok']} indexed, {dropped}.\n"
        f"Answers: {answers.total()}, of them {answers['empty']} empty, {answers['refusal']} refusals{unjudged}. "
        f"Empty contexts: {emptied}."
    )


def _percent(table: pd.DataFrame, key: tuple[Any, ...]) -> float | None:
    return 100 * float(table.value.loc[key]) if key in table.index else None


def _interval(pooled: pd.DataFrame, arm: str, loop: int) -> str:
    row = pooled.loc[arm, loop, "human@5"]
    return f"{100 * row.value:.0f} [{100 * row.low:.0f}, {100 * row.high:.0f}]"


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else form.format(value)
