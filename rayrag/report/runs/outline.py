"""The sections of a report of runs."""

from collections.abc import Sequence

from rayrag.report.parts import Report, Text
from rayrag.report.runs import comparison
from rayrag.report.runs.detection import detection_pictures, training_data
from rayrag.report.runs.experiment import Experiment
from rayrag.report.runs.finding import human_share, sentences
from rayrag.report.runs.following import follower
from rayrag.report.runs.likelihoods import likelihood_parts
from rayrag.report.runs.quality import quality_tables
from rayrag.report.runs.retrieved import examples, retrieved_parts
from rayrag.report.runs.setup import cost_tables, scale_sentence, setup_table


def of_one(experiment: Experiment, followed: Sequence[str]) -> Report:
    run, report = experiment.first, Report(f"rayrag: {experiment.name}")
    questions = follower(run, followed)  # first, as it may refuse
    finding = Text(list(sentences(experiment)), "lead")
    report.add("Finding", [finding, _notice([experiment]), human_share(experiment)])
    report.add("Retrieval and answers", quality_tables(experiment))
    report.add("Detectors", detection_pictures(experiment))
    report.add("What is retrieved", retrieved_parts(experiment))
    report.add("Likelihoods", likelihood_parts(run))
    report.add("Follow one question", [questions])
    report.add("Texts", [examples(run), training_data(run)])
    report.add("Set-up and cost", [setup_table([experiment]), *cost_tables(run)])
    return report


def of_several(experiments: Sequence[Experiment]) -> Report:
    report = Report(f"rayrag: {len(experiments)} experiments side by side")
    findings = [Text([f"{experiment.name}: {' '.join(sentences(experiment))}"]) for experiment in experiments]
    human, *detection = comparison.pictures(experiments)
    report.add("Findings", [*findings, _notice(experiments), human])
    report.add("Retrieval and answers", [comparison.last_loops(experiments), comparison.decline(experiments)])
    report.add("Detectors", detection)
    report.add("Set-up", [comparison.differences(experiments), setup_table(experiments)])
    return report


def _notice(experiments: Sequence[Experiment]) -> Text:
    notes = dict.fromkeys(experiment.first.config["note"] for experiment in experiments)
    lines = [*filter(None, notes), *map(scale_sentence, experiments)]
    if experiments[0].runs[1:] and not experiments[1:]:
        lines.append(f"Passages, likelihoods, training data and costs are those of {experiments[0].first.name}.")
    return Text(lines, "notice")
