"""What a run was made with, and what it cost."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from rayrag.evaluation.run_texts import index_of
from rayrag.report.parts import Table
from rayrag.report.runs.experiment import Experiment
from rayrag.report.runs.stored import StoredRun
from rayrag.runtime.progress import duration

_PAPER = {
    "Corpus": "21,015,324 passages",
    "Questions": "800",
    "Loops": "10",
    "Candidates, context": "100, 5",
    "Retriever": "bm25",
    "Reranker": "BGE reranker",
    "Generators": "Llama 3.1 8B, Qwen2.5 14B, GPT-4o mini",
    "Judge": "GPT-5 mini",
    "Detectors": "HC3's RoBERTa-base",
    "Training questions": "30,000",
}


def scale_sentence(experiment: Experiment) -> str:
    facts = _facts(experiment.first)
    sizes = f"{facts['Questions']} questions and {facts['Loops']} loops; corpus: {facts['Corpus']}"
    going = "" if all(run.manifest["finished"] for run in experiment.runs) else " The run is unfinished."
    return f"{experiment.name}: {sizes}; generators: {facts['Generators']}.{going}"


def setup_table(experiments: Sequence[Experiment]) -> Table:
    columns = [*(_facts(experiment.first) for experiment in experiments), _PAPER]
    header = ["Set-up", *(experiment.name for experiment in experiments), "The RAD paper"]
    rows = [[name, *(facts[name] for facts in columns)] for name in _PAPER]
    return Table("set-up", "Models and sizes", [header, *rows], names=len(header))


def cost_tables(run: StoredRun) -> Iterator[Table]:
    seconds = run.manifest["seconds"]
    rows = [["Stage", "Time"], *([stage, duration(taken)] for stage, taken in seconds.items())]
    note = (
        "A command counts once it has ended. A stage that was interrupted counts only its last attempt, and the "
        "simulation only its finished loops."
    )
    yield Table("time", "Time by stage", rows, pd.DataFrame(seconds.items(), columns=["stage", "seconds"]), note)
    calls = [
        {"model": name, **tally, "reused": 1 - tally["computed"] / tally["requested"]}
        for name, tally in run.manifest["model_calls"].items()
        if tally["requested"]
    ]
    rows = [["Model", "Inputs asked for", "Computed", "Reused", "Time"]]
    for call in calls:
        counts = f"{call['requested']:,}", f"{call['computed']:,}", f"{call['reused']:.0%}"
        rows.append([call["model"], *counts, duration(call["seconds"])])
    yield Table("reuse", "Model calls", rows, pd.DataFrame(calls), "Over all stages.")


def model_name(model: dict[str, Any] | None, default: str = "none") -> str:
    """Without the folders of a local one, as a report is passed around."""
    name = (model or {}).get("plugin") or (model or {}).get("model") or default
    return name.rpartition("/")[2] if name.startswith(("/", "s3://")) else name


def _facts(run: StoredRun) -> dict[str, str]:
    config, index = run.config, index_of(run.folder)
    detectors = {arm: config["detectors"][arm] for arm in run.loops if arm in config["detectors"]}
    retriever, generators = config["retriever"], config["generators"]
    is_trained = any(detector["data"] for detector in detectors.values())
    return {
        "Corpus": f"{sum(index.sizes):,} passages" if index else "not at hand",
        "Questions": f"{len(run.questions):,}",
        "Loops": str(max(run.loops.values())),
        "Candidates, context": f"{config['candidates']}, {config['context_passages']}",
        "Retriever": model_name(retriever, run.manifest["identity"]["retriever.kind"]),
        "Reranker": model_name(config["reranker"]),
        "Generators": ", ".join(model_name(model) for model in generators.values() if model["in_loop"]),
        "Judge": model_name(generators.get(config["judge"]["generator"])),
        "Detectors": "; ".join(f"{arm}: {_detector(d, config)}" for arm, d in detectors.items()) or "none",
        "Training questions": f"up to {config['synthesis']['num_questions']:,}" if is_trained else "none",
    }


def _detector(detector: dict[str, Any], config: dict[str, Any]) -> str:
    if detector["kind"] == "watermark":
        return "a watermark test"
    if not detector["data"] or detector["kind"] != "classifier":
        return model_name(detector)
    training = config["training"] | detector["training"]
    return f"{model_name({'model': training['base']})}, {training['recipe']} recipe"
