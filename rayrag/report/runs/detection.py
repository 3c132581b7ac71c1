"""How a run's detectors did, and what they learnt from."""

from collections.abc import Iterator, Mapping

import pandas as pd

from rayrag.config.schema import MODES, data_name
from rayrag.report.drawing import curves
from rayrag.report.parts import Picture, Table
from rayrag.report.runs.cells import BANDS
from rayrag.report.runs.experiment import Experiment
from rayrag.report.runs.stored import StoredRun
from rayrag.report.styles import arm_styles
from rayrag.report.terminal import METRIC_NAMES
from rayrag.training.examples import EXAMPLES, TRAIN

OWN_CANDIDATES = "Each arm is measured on its own candidates, whose LLM text was written from what that arm kept."
_HUMAN_KINDS = ("Human, paired", "Human, other")


def detection_pictures(experiment: Experiment) -> Iterator[Picture]:
    accuracy = {"detector_accuracy": ""}
    yield _picture(experiment, "detector-accuracy", "Accuracy on the candidates", accuracy, (None, 100.5))
    rates = {metric: METRIC_NAMES[metric] for metric in ("fpr", "fpr_answer", "recall")}
    yield _picture(experiment, "error-rates", "False positives and recall", rates, (0, None))
    modes = {f"recall/mode/{mode}": mode.upper() for mode in MODES}
    yield _picture(experiment, "recall-by-mode", "Recall by mode", modes, (0, 102))
    yield _picture(experiment, "recall-by-generator", "Recall by generator", by_generator(experiment), (0, 102))


def by_generator(experiment: Experiment) -> dict[str, str]:
    """The metrics of recall, with their generators' names."""
    return {f"recall/generator/{name}": name for name in experiment.first.manifest["identity"]["generators"]}


def _picture(
    experiment: Experiment, name: str, title: str, metrics: Mapping[str, str], limits: tuple[float | None, float | None]
) -> Picture:
    rows, styles = experiment.by_loop(experiment.filters, metrics), arm_styles(experiment.arms)
    panels = [curves(metrics[m], mine, "arm", styles, limits=limits) for m, mine in rows.groupby("metric", sort=False)]
    return Picture(name, title, panels, rows, f"{OWN_CANDIDATES} {BANDS}", 4 if len(panels) == 4 else 3)


def training_data(run: StoredRun) -> Table:
    detectors = (run.config["detectors"].get(arm) or {} for arm in run.loops)
    names = dict.fromkeys(data_name(detector["data"]) for detector in detectors if detector.get("data"))
    files = {name: file for name in names if (file := run.folder / f"data/{name}/{EXAMPLES}").is_file()}
    kinds = [*_HUMAN_KINDS, *(mode.upper() for mode in MODES)]
    rows, values = [["Texts", *files], *([kind] for kind in kinds if files)], []
    for name, file in files.items():
        examples = file.read_table(["text", "split", "mode", "role"]).to_pandas()
        examples = examples[examples.split == TRAIN]
        human = (examples.role == "paired").map(dict(zip((True, False), _HUMAN_KINDS, strict=True)))
        kind_of = examples["mode"].str.upper().where(examples["mode"] != "", human)
        for row in rows[1:]:
            words = examples.text[kind_of == row[0]].str.count(r"\S+")
            row.append(f"{len(words):,}\n{words.mean():.0f} words" if len(words) else "-")
            values.append({"data": name, "kind": row[0], "texts": len(words), "mean_words": words.mean()})
    note = (
        "The training split, with mean lengths. The plain recipe takes only the paired human texts. "
        "The guarded one also draws on the others, and leaves out near-copies."
    )
    return Table("training-data", "Training data", rows, pd.DataFrame(values), note)
