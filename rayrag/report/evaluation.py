"""The results of `rayrag evaluate`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from rayrag.detection.card import by_group, figure, figure_rows
from rayrag.detection.policy import HUMAN, LLM
from rayrag.report.parts import Panel, Part, Picture, Table, Text
from rayrag.report.styles import HUMAN_COLOUR, LLM_COLOUR
from rayrag.report.terminal import detector_sentence
from rayrag.storage.location import Location


def evaluation_parts(folder: Location) -> Iterator[Part]:
    metrics = (folder / "metrics.json").read_json()
    rates = [
        f"{figure(metrics, name, False)} of {metrics[count]:,} {kind} texts"
        for name, count, kind in (("recall", "llm_texts", "LLM"), ("fpr", "human_texts", "human"))
        if metrics[name] is not None
    ]
    lines = [f"The detector flagged {' and '.join(rates)}."] if rates else []
    if metrics["auroc"] is not None:
        lines.append(f"Its AUROC is {figure(metrics, 'auroc')}. Form alone gives {figure(metrics, 'form_only_auroc')}.")
    yield Text([*lines, detector_sentence(folder, metrics["detector"])], "lead")

    scores = (folder / "scores/00000.parquet").read_table(["llm_score", "label"]).to_pandas().dropna()
    edges = np.histogram_bin_edges(scores.llm_score, 40)
    counts = {label: np.histogram(mine, edges)[0] for label, mine in scores.llm_score.groupby(scores.label)}

    def histogram(axes: Any) -> None:
        for label, heights in counts.items():
            name, colour = ("Human", HUMAN_COLOUR) if label == HUMAN else ("LLM", LLM_COLOUR)
            axes.stairs(100 * heights / heights.sum(), edges, fill=label == HUMAN, color=colour, lw=1.6, label=name)
        axes.set(xlabel="llm_score", ylabel="Texts of that kind, %")

    bins = pd.DataFrame({"from": edges[:-1], "to": edges[1:]} | counts)
    yield Picture("scores", "Scores", [Panel("", histogram)] if counts else [], bins)
    if len(counts) == 2:
        fpr, tpr, _ = roc_curve(scores.label == LLM, scores.llm_score)
        panels = [_roc("All", fpr, tpr, 100), _roc("Where few human texts are flagged", fpr, tpr, 5)]
        yield Picture("roc", "ROC curve", panels, pd.DataFrame({"fpr": fpr, "tpr": tpr}))

    values = pd.json_normalize([{"texts": name} | _numbers(figures) for name, figures in by_group(metrics).items()])
    rows = [[row[0], *(cell.replace(" [", "\n[") for cell in row[1:])] for row in figure_rows(metrics)]
    note = "Brackets are 95% intervals. A group without human texts is set against all of them."
    yield Table("figures", "The detector's figures", rows, values, note)


def _roc(title: str, fpr: np.ndarray, tpr: np.ndarray, most: float) -> Panel:
    def plot(axes: Any) -> None:
        axes.plot(100 * fpr, 100 * tpr, color=LLM_COLOUR)
        axes.set(
            xlabel="False-positive rate, %", ylabel="True-positive rate, %", xlim=(-most / 100, most), ylim=(0, 101)
        )

    return Panel(title, plot)


def _numbers(figures: Mapping[str, Any]) -> dict[str, float | None]:
    ends = {
        f"{n}_{end}": v
        for n, pair in figures["intervals"].items()
        for end, v in zip(("low", "high"), pair, strict=True)
    }
    return {name: value for name, value in figures.items() if not isinstance(value, dict | str)} | ends
