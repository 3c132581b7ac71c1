"""What a detector's record says, in words: a summary for the terminal, and the model card."""

from collections.abc import Iterator, Mapping
from typing import Any

from rayrag.detection.policy import Policy

_FEW_DOCUMENTS = 50
_COLUMNS = {
    "auroc": "AUROC",
    "tpr_at_1_fpr": "TPR at 1% FPR",
    "tpr_at_5_fpr": "TPR at 5% FPR",
    "accuracy": "Accuracy",
    "fpr": "FPR",
    "recall": "Recall",
    "abstained": "Abstained",
    "form_only_auroc": "Form-only AUROC",
}


def calibration_status(policy: Policy, kind: str = "classifier") -> str:
    if policy.target_fpr:
        worst = f"{policy.target_fpr + policy.set_aside:.1%} if people wrote the texts that it set aside"
        return f"calibrated for {100 * policy.target_fpr:g}% FPR" + (f" ({worst})" if policy.set_aside else "")
    if kind == "watermark":
        return f"a watermark test, which flags a z-score above {policy.threshold:g}"
    if policy.threshold is None:
        return "never calibrated, so it has no threshold and gives no verdicts. See `rayrag calibrate`"
    return f"never calibrated: it decides at {policy.threshold:g}, with an unknown FPR. See `rayrag calibrate`"


def figure(figures: Mapping[str, Any], name: str, with_interval: bool = True) -> str:
    if figures[name] is None:
        return "-"
    scale, digits, sign = (1, 3, "") if "auroc" in name else (100, 1, "%")
    ends = [f"{scale * end:.{digits}f}" for end in figures["intervals"].get(name, ()) if with_interval]
    return f"{scale * figures[name]:.{digits}f}{sign}" + (f" [{', '.join(ends)}]" if ends else "")


def by_group(figures: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {"all": figures} | {f"{c}={v}": f for c, values in figures["by"].items() for v, f in values.items()}


def figure_rows(figures: Mapping[str, Any], with_intervals: bool = True) -> list[list[str]]:
    return [
        ["Texts", "Human", "LLM", *_COLUMNS.values()],
        *(
            [name, str(f["human_texts"]), str(f["llm_texts"]), *(figure(f, c, with_intervals) for c in _COLUMNS)]
            for name, f in by_group(figures).items()
        ),
    ]


def summary(record: dict[str, Any]) -> str:
    lines = [f"{calibration_status(Policy.from_record(record))}."]
    if test := record["evaluation"]:
        rates = ", ".join(f"{_COLUMNS[name]} {figure(test, name)}" for name in ("fpr", "recall", "auroc"))
        lines.append(f"Held out ({test['human_texts']} human, {test['llm_texts']} LLM): {rates}.")
        abstained, form = (figure(test, name, False) for name in ("abstained", "form_only_auroc"))
        lines.append(f"It abstains on {abstained}. Form alone, which the guarded recipe hides, gives AUROC {form}.")
        if test["rewrites"]:
            recalls = ", ".join(
                f"{mode} {figure(f, 'recall', False)}" for mode, f in test["by"]["mode"].items() if mode
            )
            lines.append(
                f"Recall by mode: {recalls}. {test['near_copies']} of {test['rewrites']} rewrites are near-copies."
            )
    return "\n  ".join([*lines, *_calibration_notes(record)])


def _calibration_notes(record: dict[str, Any]) -> Iterator[str]:
    if not (facts := record["calibration"]):
        return
    short = f"{facts['too_short'] / facts['texts']:.1%} have under {record['min_words']} words and get `abstain`"
    yield f"The thresholds come from {facts['texts']:,} {facts['unit']} that were taken as human; {short}."
    if facts.get("documents", _FEW_DOCUMENTS) < _FEW_DOCUMENTS:
        yield f"They are of only {facts['documents']} documents, so the FPR on others can be well off the target."
    if facts["texts"] + 1 < 2 / record["target_fpr"]:
        yield (
            "With so few, the threshold is the highest of their scores, and one unusual text can cost most of the "
            f"recall. Calibrate on {5 / record['target_fpr']:,.0f} or more, or for a higher FPR (`rayrag calibrate`)."
        )
    share = facts["suspected_llm"] / facts["texts"]
    if facts["set_aside"]:
        yield f"{share:.1%} of them score like known LLM text and were set aside (calibration.set_aside)."
    elif share:
        yield (
            f"{share:.1%} of them score like known LLM text, which raises the thresholds and costs recall. If an LLM "
            "wrote those, narrow the input with where=, or use calibration.set_aside=true."
        )


def model_card(record: dict[str, Any]) -> str:
    parts = ["# A detector of LLM-written text", f"Made with rayrag, and {summary(record)}".replace("\n  ", "\n")]
    parts += ["## How it was made", "\n".join(f"- {name}: {value}" for name, value in record["origin"].items())]
    if facts := record["calibration"]:
        rows = [
            [str(b["from_words"]), f"{b['threshold']:.6g}", str(b["whole_texts"]), str(b["cut_texts"])]
            for b in facts["bands"]
        ]
        parts += ["## Thresholds", _markdown([["From words", "Threshold", "Whole texts", "Excerpts"], *rows])]
    if test := record["evaluation"]:
        note = "On documents that neither training nor calibration used. Brackets are 95% intervals."
        parts += ["## Held-out figures", note, _markdown(figure_rows(test))]
    limits = (
        "A verdict is no proof about a person. The FPR holds for text like that of the calibration; calibrate again "
        "for another source. Recall holds for the generators named above, and is lower for others and for rewrites. "
        "A text that is longer than those of the calibration is flagged only if most of it scores high; its spans "
        "show the parts that do. The preprocessing and the defaults are for English."
    )
    return "\n\n".join([*parts, "## Limits", limits]) + "\n"


def _markdown(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)
