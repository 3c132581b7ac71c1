"""One look for each arm and mode. Colours are from the palettes of Okabe and Ito, and of Paul Tol, which were made for
the colour-blind, and every arm also has a marker of its own."""

import itertools
from collections.abc import Iterable

Style = dict[str, str]

HUMAN_COLOUR = "#B8C4CC"
LLM_COLOUR = "#6B2D8F"
MODE_COLOURS = {"dg": "#2D1160", "rag": "#8C2981", "dr": "#DE4968", "qcr": "#FEAE77"}
DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = "os^Dv<>PX*"

_KNOWN = {
    "none": ("#D55E00", "o"),
    "ots": ("#E69F00", "s"),
    "ft": ("#56B4E9", "^"),
    "rad": ("#0072B2", "D"),
    "mixed": ("#009E73", "v"),
    "oracle": ("#000000", ""),
    "watermark": ("#CC79A7", "P"),
    "chain": ("#882255", "X"),
}
_OTHERS = (("#332288", "<"), ("#999933", ">"), ("#AA4499", "p"), ("#44AA99", "h"), ("#777777", "*"), ("#117733", "d"))


def arm_styles(arms: Iterable[str]) -> dict[str, Style]:
    """The built-in arms look the same in every report, and others throughout one."""
    others = dict(zip(sorted(set(arms) - set(_KNOWN)), itertools.cycle(_OTHERS)))
    return {
        arm: {"color": colour, "marker": marker, "linestyle": "--" if arm == "oracle" else "-"}
        for arm, (colour, marker) in (_KNOWN | others).items()
    }


def shades(count: int) -> list[str]:
    """For steps in order, such as loops or rounds: light to dark."""
    return ["#C39BD8", "#8E54B0", "#3F1259"][-count:] if count else []
