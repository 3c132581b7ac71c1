"""A scan's summary, in a few lines of text."""

from typing import Any

from rayrag.report.terminal import aligned

_SHOWN_GROUPS = 20


def scan_summary(summary: dict[str, Any]) -> str:
    lines = [
        f"The detector is {summary['detector']}.",
        f"{summary['documents']:,} documents; {summary['newly_scored']:,} distinct texts were new, and were scored.",
        "",
    ]
    groups = [("all", summary)]
    for column, values in summary["by"].items():
        groups += [
            (f"{column}={_plain(value)[-60:]}", figures) for value, figures in list(values.items())[:_SHOWN_GROUPS]
        ]
    rows = [["", "Documents", "Flagged", "Expected from false positives", "Abstained"]]
    for name, figures in groups:
        expected = figures["expected_from_false_positives"]
        flagged, abstained = (f"{figures[k]:,} ({figures[f'{k}_share']:.1%})" for k in ("flagged", "abstained"))
        rows.append(
            [
                name,
                f"{figures['documents']:,}",
                flagged,
                "unknown" if expected is None else f"{expected:.1%}",
                abstained,
            ]
        )
    lines += [aligned(rows, 1), ""]
    if any(len(values) > _SHOWN_GROUPS for values in summary["by"].values()):
        lines.append(f"These are the {_SHOWN_GROUPS} largest groups; summary.json has more.")
    if reasons := summary["abstained_by_reason"]:
        lines.append(
            f"Abstained, and so kept: {'; '.join(f'{count:,} {reason}' for reason, count in reasons.items())}."
        )
    if summary["repeated_ids"]:
        lines.append(
            f"{summary['repeated_ids']:,} rows repeat an id. Each has its own verdict: `row` tells them apart."
        )
    if summary["skipped_files"]:
        example = _plain(summary["skipped_examples"][0])
        lines.append(f"{summary['skipped_files']:,} files were not read, as they are of no corpus format: {example}")
    if known := summary.get("split_by_provenance"):
        lines.append(f"{known:,} rows state their own provenance, which the split follows instead of the detector.")
    lines.append("This says nothing of how much LLM text went unflagged, and a verdict is no proof about a person.")
    lines += [f"\n{_plain(quote['id'])}: {_plain(quote['text'])}" for quote in summary.get("quotes", ())]
    return "\n".join(lines)


def _plain(text: str) -> str:
    """A terminal would obey control characters."""
    return "".join(character if character.isprintable() else "?" for character in text)
