"""The paraphrase study's results, in a few lines of text."""

import pandas as pd

from rayrag.report.terminal import aligned
from rayrag.storage.location import Location

_METRICS = {"auroc": "AUROC", "tpr_at_1_fpr": "TPR at 1% FPR", "accuracy": "Accuracy"}
_NAMES = ("source", "generator", "paraphraser")
_BRACKETS = "Brackets are 95% intervals over human documents."


def dataset_summary(folder: Location) -> str:
    quality = _read(folder / "quality.csv")
    rows = [["Source", "Text", "Words", "Similarity", "Unchanged"]]
    for (source, kind, paraphraser, number), mine in quality.groupby(
        ["source", "kind", "paraphraser", "round"], sort=False
    ):
        means = mine[["words", "similarity", "unchanged"]].mean()
        cells = ["-" if pd.isna(v) else format(v, form) for v, form in zip(means, (".1f", ".3f", ".0%"), strict=True)]
        rows.append([source, f"{paraphraser} {kind}{number}" if number else kind, *cells])
    rows[1:] = sorted(rows[1:], key=lambda row: (row[0], row[1] not in ("hdoc", "hpp")))
    return f"{quality.n.sum():,} texts. Means over generators, with and without the watermark:\n{aligned(rows)}"


def table_3_summary(folder: Location) -> str:
    rows = [["Watermarked", "Paraphraser", "Data", *_METRICS.values()]]
    for row in _read(folder / "table3.csv").to_dict("records"):
        cells = [_estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in _METRICS]
        rows.append(["yes" if row["watermarked"] else "no", row["paraphraser"], row["data"], *cells])
    key = "pp: human documents against LLM paraphrases of that round; hp_pp: human paraphrases; f_pp: all four kinds."
    return f"Table 3: means over sources and generators\n{aligned(rows, 3)}\n{key}\n{_BRACKETS}"


def negatives_summary(folder: Location) -> str:
    figures = _read(folder / "metrics.csv")
    shown = figures[(figures.pairing == "full") & (figures["round"] == figures["round"].max())]
    rows = [["Watermarked", "Paraphraser", "Metric", "Without", "With", "Difference"]]
    for row in shown[shown.metric.isin(_METRICS)].itertuples():
        cells = [f"{row.without_hpp:.3f}", f"{row.with_hpp:.3f}", _estimate(row.difference, row.low, row.high)]
        rows.append(["yes" if row.watermarked else "no", row.paraphraser, _METRICS[row.metric], *cells])
    title = "Training without and with human paraphrases as negatives: all four kinds of held-out text, last round"
    return f"{title}\n{aligned(rows, 3)}\n{_BRACKETS} They leave out the chance in training."


def _read(file: Location) -> pd.DataFrame:
    with file.open() as stream:
        table = pd.read_csv(stream, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
    return table.fillna(dict.fromkeys(_NAMES, ""))


def _estimate(value: float, low: float, high: float) -> str:
    return "-" if pd.isna(value) else f"{value:.3f}" + ("" if pd.isna(low) else f" [{low:.3f}, {high:.3f}]")
