"""The paraphrase study's results, for the terminal and for a report."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import yaml

from rayrag.report.parts import Panel, Part, Picture, Table, Text
from rayrag.report.styles import DASHES, HUMAN_COLOUR, LLM_COLOUR, MARKERS, shades
from rayrag.report.table_formats import aligned
from rayrag.report.terminal import detector_sentence
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST

_METRICS = {"auroc": "AUROC", "tpr_at_1_fpr": "TPR at 1% FPR", "accuracy": "Accuracy"}
_NAMES = ("source", "generator", "paraphraser")
_KINDS = {"hdoc": "Human document", "hpp": "Human paraphrase", "doc": "LLM document", "summary": "Summary"}
_BRACKETS = "Brackets are 95% intervals over human documents."
_PAIRINGS = "hdoc: human documents; hpp: human paraphrases; doc: LLM documents; pp: their paraphrases of that round."


def as_text(table: Table) -> str:
    return f"{table.title}\n{aligned(table.rows, table.names)}\n{table.note}"


def dataset_table(folder: Location) -> Table:
    quality = _read(folder / "quality.csv")
    rows = [["Source", "Text", "Words", "Similarity", "Unchanged"]]
    for (source, kind, paraphraser, number), mine in quality.groupby(
        ["source", "kind", "paraphraser", "round"], sort=False
    ):
        means = mine[["words", "similarity", "unchanged"]].mean()
        cells = ["-" if pd.isna(v) else format(v, form) for v, form in zip(means, (".1f", ".3f", ".0%"), strict=True)]
        rows.append([source, f"{paraphraser} {kind}{number}" if number else kind, *cells])
    rows[1:] = sorted(rows[1:], key=lambda row: (row[0], row[1] not in ("hdoc", "hpp")))
    note = "Means over generators, with and without the watermark."
    return Table("texts", f"{quality.n.sum():,} texts", rows, quality, note, 2)


def table_3(folder: Location) -> Table:
    figures = _read(folder / "table3.csv")
    rows = [["Watermarked", "Paraphraser", "Data", *_METRICS.values()]]
    for row in figures.to_dict("records"):
        cells = [_estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in _METRICS]
        rows.append(["yes" if row["watermarked"] else "no", row["paraphraser"], row["data"], *cells])
    key = "pp: human documents against LLM paraphrases of that round; hp_pp: human paraphrases; f_pp: all four kinds."
    return Table("table-3", "Table 3: means over sources and generators", rows, figures, f"{key}\n{_BRACKETS}", 3)


def negatives_table(folder: Location) -> Table:
    figures = _read(folder / "metrics.csv")
    shown = figures[(figures.pairing == "full") & (figures["round"] == figures["round"].max())]
    rows = [["Watermarked", "Paraphraser", "Metric", "Without", "With", "Difference"]]
    for row in shown[shown.metric.isin(_METRICS)].itertuples():
        cells = [f"{row.without_hpp:.3f}", f"{row.with_hpp:.3f}", _estimate(row.difference, row.low, row.high)]
        rows.append(["yes" if row.watermarked else "no", row.paraphraser, _METRICS[row.metric], *cells])
    title = "Training without and with human paraphrases as negatives: all four kinds of held-out text, last round"
    return Table("negatives", title, rows, figures, f"{_BRACKETS} They leave out the chance in training.", 3)


def dataset_parts(folder: Location) -> Iterator[Part]:
    config, texts = yaml.safe_load((folder / "config.yaml").read_bytes()), (folder / "texts.parquet").read_table()
    texts = texts.to_pandas().astype({"similarity": float})
    models = ", ".join(f"{name} is {model['model'] or 'a plug-in'}" for name, model in config["generators"].items())
    yield Text([f"{texts.document.nunique():,} human pairs; {models}. {config['note'] or ''}"], "notice")
    means = texts.query("kind in ('pp', 'hpp')").groupby(["source", "paraphraser", "round"]).similarity.mean()
    means = means.reset_index()
    panels = [
        Panel(source, partial(_similarity, mine, means.similarity.min())) for source, mine in means.groupby("source")
    ]
    note = f"The cosine between a text and its document, under {config['paraphrase']['encoder']}."
    yield Picture("similarity", "Similarity by round", panels, means, note, 3 + (len(panels) == 4))
    yield dataset_table(folder)
    rows = [["Source", "Text", "Similarity", "Example"]]
    for source, mine in texts.groupby("source"):
        mine = mine[mine["item"] == mine["item"].min()]
        one = mine[mine.kind == "pp"].iloc[0]
        is_of_one = (mine.generator == one.generator) & (mine.watermarked == one.watermarked)
        for row in mine[(mine.generator == "") | is_of_one].sort_values(["label", "paraphraser", "round"]).itertuples():
            kind = _KINDS.get(row.kind) or f"{row.paraphraser}, round {row.round}"
            similarity = "" if pd.isna(row.similarity) else f"{row.similarity:.2f}"
            rows.append([source, kind, similarity, " ".join(row.text.split())])
    yield Table("examples", "One document of each source, round by round", rows, names=4)


def evaluation_parts(folder: Location) -> Iterator[Part]:
    figures = _read(folder / "metrics.csv")
    means = figures.groupby(["watermarked", "paraphraser", "pairing", "round"], as_index=False).auroc.mean()
    means = means[means.pairing != "full"].sort_values("round")
    lines, panels, rounds = [], [], figures["round"].max()
    for (watermarked, paraphraser), mine in means.groupby(["watermarked", "paraphraser"]):
        title, own = f"{paraphraser}{', watermarked' * watermarked}", mine[mine.pairing.str.startswith("hdoc")]
        first, last = own.auroc.iloc[[0, -1]]
        lines.append(
            f"{title}: the mean AUROC is {first:.3f} before paraphrasing, and {last:.3f} after round {rounds}."
        )
        panels.append(Panel(title, partial(_decay, mine, means.auroc.min())))
    yield Text([*lines, "Table 3 has intervals. A change that is smaller than they are may be chance."])
    sizes = f"{figures.n.min():,} to {figures.n.max():,} texts a pairing, of {', '.join(figures.source.unique())}"
    yield Text([f"{detector_sentence(folder)} {sizes}."], "notice")
    note = "Means over sources and generators. Round 0 is the LLM's document itself."
    yield Picture("auroc", "AUROC by round", panels, means, note, 3 + (len(panels) == 4))
    yield table_3(folder)
    yield roc_picture(_read(folder / "roc.csv"))


def training_parts(folder: Location) -> Iterator[Part]:
    base, table = (folder / MANIFEST).read_json()["identity"]["training.base"], negatives_table(folder)
    sizes = _read(folder / "metrics.csv").n
    yield Text([f"Each detector is trained once from {base}, and tested on up to {sizes.max():,} texts."], "notice")
    yield table


def roc_picture(curves: pd.DataFrame) -> Picture:
    """A panel for each cell: before paraphrasing, after the first round and after the last."""
    cells = curves[curves.pairing != "full"].groupby(["watermarked", "generator", "paraphraser", "source"])
    panels = [
        Panel(f"{source}, {generator}, {paraphraser}{', marked' * watermarked}", partial(_roc, mine))
        for (watermarked, generator, paraphraser, source), mine in cells
    ]
    sources = curves.source.nunique()
    return Picture("roc", "ROC curves", panels, curves, _PAIRINGS, 3 if sources == 3 else 4)


def _roc(curves: pd.DataFrame, axes: Any) -> None:
    rounds = sorted({0, 1, curves["round"].max()})
    for colour, number in zip(shades(len(rounds)), rounds, strict=True):
        for pairing, curve in curves[curves["round"] == number].groupby("pairing"):
            dash = "-" if pairing.startswith("hdoc") else "--"
            axes.plot(curve.fpr, curve.tpr, dash, color=colour, linewidth=1.2, label=f"{pairing}{number or ''}")
    axes.set(xlabel="False-positive rate", ylabel="True-positive rate")


def _similarity(means: pd.DataFrame, lowest: float, axes: Any) -> None:
    for at, (paraphraser, mine) in enumerate(means.groupby("paraphraser")):
        if paraphraser:
            look = {"linestyle": DASHES[(at - 1) % len(DASHES)], "marker": MARKERS[at % len(MARKERS)]}
            axes.plot(mine["round"], mine.similarity, color=LLM_COLOUR, label=paraphraser, **look)
        else:
            axes.axhline(mine.similarity.iloc[0], color=HUMAN_COLOUR, linewidth=3, label="Human paraphrase")
    axes.set(xlabel="Round", ylabel="Similarity", ylim=(lowest - 0.05, 1), xticks=range(1, means["round"].max() + 1))


def _decay(means: pd.DataFrame, lowest: float, axes: Any) -> None:
    for kind, dash in (("hdoc", "-o"), ("hpp", "--s")):
        mine = means[means.pairing.str.startswith(kind)]
        axes.plot(
            mine["round"], mine.auroc, dash, color=LLM_COLOUR, clip_on=False, label=f"Against {_KINDS[kind].lower()}s"
        )
    axes.set(xlabel="Round", ylabel="AUROC", ylim=(min(0.5, lowest - 0.02), 1), xticks=means["round"].unique())


def _read(file: Location) -> pd.DataFrame:
    with file.open() as stream:
        table = pd.read_csv(stream, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
    return table.fillna(dict.fromkeys(_NAMES, ""))


def _estimate(value: float, low: float, high: float) -> str:
    return "-" if pd.isna(value) else f"{value:.3f}" + ("" if pd.isna(low) else f" [{low:.3f}, {high:.3f}]")
