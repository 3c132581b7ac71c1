"""Pictures as SVG or PDF, and the kinds of panel that several reports share."""

import io
import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import gaussian_kde

from rayrag.report.parts import Panel, Picture

_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rayrag",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.6,
}
# In inches. A fixed layout is drawn in half the time that a fitted one takes.
_WIDE, _SINGLE, _NARROW = 10.4, 7.0, 3.8
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.62, 0.14, 0.34, 0.52
_LEGEND_ROW, _LEGEND_KEY, _CHARACTER = 0.21, 0.62, 0.072


def draw(picture: Picture, *formats: str, is_narrow: bool = False) -> list[bytes]:
    columns = 1 if is_narrow else min(picture.columns, len(picture.panels))
    width = _NARROW if is_narrow else _SINGLE if columns == 1 else _WIDE
    height, rows = 2.7 if is_narrow or columns > 2 else 3.3, math.ceil(len(picture.panels) / columns)
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in an SVG, the browser finds a font
        figure: Any = Figure()
        keys: dict[str, Any] = {}
        for panel in picture.panels:
            axes = figure.add_axes((0, 0, 1, 1), title=_shortened(panel.title, width / columns - _LEFT))
            panel.draw(axes)
            keys |= {label: key for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        labels = [_shortened(label, width - _LEGEND_KEY) for label in keys]
        across = max(1, int(width / (_LEGEND_KEY + _CHARACTER * max(map(len, labels), default=0))))
        total = rows * height + (0.1 + _LEGEND_ROW * math.ceil(len(keys) / across) if keys else 0)
        figure.set_size_inches(width, total)
        for at, axes in enumerate(figure.axes):
            left, bottom = at % columns * width / columns + _LEFT, (rows - 1 - at // columns) * height + _BELOW
            size = width / columns - _LEFT - _RIGHT, height - _ABOVE - _BELOW
            axes.set_position(np.divide([left, bottom, *size], [width, total] * 2))
        if keys:
            figure.legend(keys.values(), labels, loc="upper center", ncols=across, columnspacing=1.4)
        return [_saved(figure, form) for form in formats]


def curves(
    title: str,
    rows: pd.DataFrame,
    series: str,
    styles: Mapping[str, Mapping[str, Any]],
    unit: str = "%",
    limits: tuple[float | None, float | None] = (None, None),
    key_colour: str | None = None,
) -> Panel:
    """Shares by loop, in percent. Their intervals are bands, unless so many lines share a colour that they would merge.

    `key_colour` is for a legend in which the colour says nothing.
    """

    def plot(axes: Any) -> None:
        for name, mine in rows.groupby(series, sort=False):
            look = dict(styles[name])
            axes.plot(mine.loop, 100 * mine.value, clip_on=False, **look)
            # matplotlib leaves out a label that starts with an underscore.
            axes.plot([], [], label=re.sub("^_", " _", name), **look | {"color": key_colour or look["color"]})
            if not key_colour or rows[series].nunique() < 3:
                axes.fill_between(mine.loop, 100 * mine.low, 100 * mine.high, color=look["color"], alpha=0.13, lw=0)
        axes.set(xlabel="Loop", ylabel=unit, ylim=limits, xlim=(0.8, rows.loop.max() + 0.2))
        whole_numbers(axes)

    return Panel(title, plot)


def densities(title: str, samples: Mapping[str, tuple[np.ndarray, str]], unit: str) -> Panel:
    """A kernel density for each label's values, in its colour. The first is filled."""

    def plot(axes: Any) -> None:
        low, high = np.quantile(np.concatenate([values for values, _ in samples.values()]), [0.002, 0.998])
        grid = np.linspace(low - 0.1 * (high - low), high + 0.1 * (high - low), 120)
        for at, (label, (values, colour)) in enumerate(samples.items()):
            if len(np.unique(values)) > 1:
                heights = gaussian_kde(values)(grid)
                if at:
                    axes.plot(grid, heights, color=colour, label=label)
                else:
                    axes.fill_between(grid, heights, color=colour, label=label)
        axes.set(xlabel=unit, ylabel="Density", ylim=(0, None))

    return Panel(title, plot)


def whole_numbers(axes: Any) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _saved(figure: Figure, form: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=form, metadata={"Date" if form == "svg" else "CreationDate": None})
    return file.getvalue()


def _shortened(label: str, inches: float) -> str:
    room = int(inches / _CHARACTER)
    label = "".join(character if character.isprintable() else " " for character in label)  # XML allows no others
    return label if len(label) <= room else f"{label[: room - 1]}…"
