"""The ROC curves of a paraphrase evaluation, as one picture."""

import io

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

_LINES = {"hdoc": "-", "hpp": "--"}
_COLOURS = ("#000000", "#0072B2", "#D55E00")  # of Okabe and Ito's palette, which the colour-blind can tell apart


def roc_picture(curves: pd.DataFrame) -> bytes:
    """SVG, with a panel for each cell: before paraphrasing, after the first round and after the last."""
    rows, columns = curves.groupby(["watermarked", "generator", "paraphraser"]), sorted(set(curves.source))
    figure = Figure((2.9 * len(columns) + 1.8, 2.9 * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), len(columns), sharex=True, sharey=True, squeeze=False)
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "rayrag"}):
        for row, ((watermarked, generator, paraphraser), mine) in zip(panels, rows, strict=True):
            for panel, source in zip(row, columns, strict=True):
                for colour, number in zip(_COLOURS, sorted({0, 1, mine["round"].max()}), strict=False):
                    chosen = mine[(mine.source == source) & (mine["round"] == number) & (mine.pairing != "full")]
                    for pairing, curve in chosen.groupby("pairing"):
                        style, label = _LINES[pairing.partition("_")[0]], f"{pairing}{number or ''}"
                        panel.plot(curve.fpr, curve.tpr, style, color=colour, linewidth=1.2, label=label)
                title = f"{source}, {generator}, {paraphraser}{', watermarked' if watermarked else ''}"
                panel.set_title(title, fontsize=9)
        figure.supxlabel("False-positive rate")
        figure.supylabel("True-positive rate")
        lines = {line.get_label(): line for panel in panels.flat for line in panel.lines}
        figure.legend(lines.values(), lines, loc="outside right upper")
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()
