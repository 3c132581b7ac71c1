"""A scan's summary, for the terminal and for a report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rayrag.detection.policy import HUMAN, LLM
from rayrag.report.parts import Panel, Part, Picture, Table, Text
from rayrag.report.styles import HUMAN_COLOUR, LLM_COLOUR
from rayrag.report.table_formats import aligned
from rayrag.report.terminal import detector_sentence
from rayrag.storage.location import Location

_SHOWN_GROUPS = 20
_SHARES = ("documents", "flagged", "flagged_share", "expected_from_false_positives", "abstained", "abstained_share")


def scan_summary(summary: dict[str, Any]) -> str:
    lines = [
        f"The detector is {summary['detector']}.",
        f"{summary['documents']:,} documents; {summary['newly_scored']:,} distinct texts were new, and were scored.",
        "",
        aligned(_groups(summary, _SHOWN_GROUPS).rows, 1),
        "",
    ]
    if any(len(values) > _SHOWN_GROUPS for values in summary["by"].values()):
        lines.append(f"These are the {_SHOWN_GROUPS} largest groups; summary.json has more.")
    lines += _remarks(summary)
    lines += [f"\n{_plain(quote['id'])}: {_plain(quote['text'])}" for quote in summary.get("quotes", ())]
    return "\n".join(lines)


def scan_parts(folder: Location) -> Iterator[Part]:
    summary = (folder / "summary.json").read_json()
    lines = ["The detector flagged {flagged:,} of {documents:,} documents, or {flagged_share:.1%}.".format(**summary)]
    if (expected := summary["expected_from_false_positives"]) is not None:
        lines.append(f"If people had written them all, it would flag about {expected:.1%}.")
    yield Text([*lines, detector_sentence(folder, summary["detector"])], "lead")
    yield Text(list(_remarks(summary)), "notice")
    yield _scores(folder)
    yield _groups(summary, None)
    quotes = [[quote["id"], quote["text"]] for quote in summary.get("quotes", ())]
    yield Table("quotes", "The flagged documents that score highest", [["Id", "Opening"], *quotes], names=2)


def _groups(summary: dict[str, Any], most: int | None) -> Table:
    groups = [("all", summary)]
    for column, values in summary["by"].items():
        groups += [(f"{column}={value}", figures) for value, figures in list(values.items())[:most]]
    rows = [["Group", "Documents", "Flagged", "Expected from false positives", "Abstained"]]
    for name, figures in groups:
        expected = figures["expected_from_false_positives"]
        flagged, abstained = (f"{figures[k]:,} ({figures[f'{k}_share']:.1%})" for k in ("flagged", "abstained"))
        column, sign, value = _plain(name).partition("=")
        by_chance = "unknown" if expected is None else f"{expected:.1%}"
        rows.append([f"{column}{sign}{value[-60:]}", f"{figures['documents']:,}", flagged, by_chance, abstained])
    values = pd.DataFrame([{"group": name} | {key: figures[key] for key in _SHARES} for name, figures in groups])
    return Table("groups", "Verdicts by group", rows, values)


def _remarks(summary: dict[str, Any]) -> Iterator[str]:
    if reasons := summary["abstained_by_reason"]:
        yield f"Abstained, and so kept: {'; '.join(f'{count:,} {reason}' for reason, count in reasons.items())}."
    if summary["repeated_ids"]:
        yield f"{summary['repeated_ids']:,} rows repeat an id. Each has its own verdict: `row` tells them apart."
    if summary["skipped_files"]:
        example = _plain(summary["skipped_examples"][0])
        yield f"{summary['skipped_files']:,} files were not read, as they are of no corpus format: {example}"
    if known := summary.get("split_by_provenance"):
        yield f"{known:,} rows state their own provenance, which the split follows instead of the detector."
    yield "This says nothing of how much LLM text went unflagged, and a verdict is no proof about a person."


def _scores(folder: Location) -> Picture:
    """In two passes, so that memory does not grow with the corpus."""

    def parts() -> Iterator[pd.DataFrame]:
        return (file.read_table(["llm_score", "verdict"]).to_pandas().dropna() for file in (folder / "scores").files())

    ends = [end for part in parts() if len(part) for end in (part.llm_score.min(), part.llm_score.max())]
    edges = np.histogram_bin_edges(ends, 40)
    counts = {verdict: np.zeros(40, int) for verdict in (HUMAN, LLM)}
    for part, verdict in ((part, verdict) for part in parts() for verdict in counts):
        counts[verdict] += np.histogram(part.llm_score[part.verdict == verdict], edges)[0]

    def plot(axes: Any) -> None:
        axes.stairs(counts[HUMAN] + counts[LLM], edges, fill=True, color=LLM_COLOUR, label="Flagged")
        axes.stairs(counts[HUMAN], edges, fill=True, color=HUMAN_COLOUR, label="Not flagged")
        axes.set(xlabel="llm_score", ylabel="Documents")

    values = pd.DataFrame({"from": edges[:-1], "to": edges[1:]} | counts)
    note = "Without abstentions. A threshold can depend on a document's length, so the two kinds may overlap."
    return Picture("scores", "Scores", [Panel("", plot)] if ends else [], values, note)


def _plain(text: str) -> str:
    """A terminal would obey control characters."""
    return "".join(character if character.isprintable() else "?" for character in text)
