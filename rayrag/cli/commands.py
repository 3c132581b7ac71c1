"""Each command: load the settings, call the workflow, print the result."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rayrag.errors import UserError

if TYPE_CHECKING:
    from rayrag.config.schema import Config
    from rayrag.storage.location import Location


def run(options: Namespace, settings: list[str]) -> None:
    """The main job: index, synthesize, train, simulate every arm, and report."""
    options.out = options.out or f"runs/{Path(options.config).stem}"
    config, out = _load(options, settings)
    from rayrag.report.terminal import run_summary
    from rayrag.study.run import run

    run(config, out)
    print(f"\n{run_summary(out)}\nResults are in {options.out}{', with report.html' if config.report else ''}")


def report(options: Namespace, settings: list[str]) -> None:
    """Write report.html, with its figures, tables and rankings as files, from stored results alone."""
    if settings:
        raise UserError(f"report takes no settings, and {settings[0]} is no folder")
    from rayrag.storage.location import Location
    from rayrag.study.reporting import report

    folders = list(dict.fromkeys(map(Location.of, options.folders)))
    out = options.out or (options.folders[0] if len(folders) == 1 else "runs/comparison")
    report(folders, Location.of(out), options.question)
    print(f"Open {out.rstrip('/')}/report.html. Its figures and tables are in report/ beside it")


def plan(options: Namespace, settings: list[str]) -> None:
    """Show a run's placement, memory, disk, requests and rough time, without loading a model."""
    options.out = options.out or f"runs/{Path(options.config).stem}"
    config, out = _load(options, settings)
    from rayrag.study.planning import describe, plan

    print(describe(plan(config, out)))


def index(options: Namespace, settings: list[str]) -> None:
    """Turn a corpus into passages and BM25 shards, and with retriever.model into dense shards too."""
    config, out = _load(options, settings)
    from rayrag.retrieval.index import index_manifest
    from rayrag.study.single_stages import index

    index(dataclasses.replace(config, corpus=options.sources), out)
    print(f"{index_manifest(out)['rows']['passages']:,} passages are indexed in {options.out}")


def search(options: Namespace, settings: list[str]) -> None:
    """Write each question's top documents as a TREC run."""
    config, out = _load(options, settings)
    from rayrag.corpus.questions import read_questions
    from rayrag.indexing.search import search
    from rayrag.storage.location import Location

    if out.is_folder() or out == Location.of(options.questions):
        raise UserError(f"--out {options.out} is a folder or the questions themselves; give a new file")
    questions = read_questions(options.questions, need_answers=False, columns=config.columns)
    accuracy, recall = search(options.index, questions, config, out)
    print(f"{len(questions):,} questions are ranked in {options.out}")
    for k, value in accuracy.items():
        print(f"Acc@{k}: {value:.1%}")
    if recall is not None:
        print(f"IVF-PQ found {recall:.1%} of the exact top {config.candidates}, on a sample of the questions")


def synthesize(options: Namespace, settings: list[str]) -> None:
    """Write FT or RAD-n training data."""
    config, out = _load(options, settings)
    from rayrag.study.single_stages import synthesize

    synthesize(config, out)
    rows = (out / "manifest.json").read_json()["rows"]
    print(f"{options.out} holds {', '.join(f'{count:,} {part}' for part, count in sorted(rows.items()))}")


def train(options: Namespace, settings: list[str]) -> None:
    """Fine-tune a detector on Ray Train, and set its threshold."""
    config, out = _load(options, settings)
    from rayrag.report.terminal import detector_summary
    from rayrag.study.single_stages import train

    train(options.data, config, out)
    print(f"{options.out}: {detector_summary(out)}")


def fit(options: Namespace, settings: list[str]) -> None:
    """Make a calibrated detector from a corpus alone, which is taken as human-written."""
    presets = [setting.partition("=")[2] for setting in settings if setting.startswith("preset=")]
    if presets and (options.config or presets[-1].lower() not in ("cpu", "gpu")):
        raise UserError("preset must be cpu or gpu, in place of --config. A config can have `extends: fit-cpu`")
    options.config = options.config or f"fit-{presets[-1].lower() if presets else 'gpu'}"
    config, out = _load(options, [setting for setting in settings if not setting.startswith("preset=")])
    from rayrag.report.terminal import detector_summary
    from rayrag.study.fit import fit

    fit(dataclasses.replace(config, corpus=options.sources), out)
    print(f"{options.out}: {detector_summary(out)}\nThe model card is {options.out.rstrip('/')}/README.md")


def calibrate(options: Namespace, settings: list[str]) -> None:
    """Set a detector's thresholds for a false-positive rate, from texts that are taken as human-written."""
    if not 0 < options.fpr < 1:
        raise UserError("--fpr must lie between 0 and 1 (0.01 is 1%)")
    config, out = _load(options, settings)
    from rayrag.report.terminal import detector_summary
    from rayrag.study.calibrate import calibrate

    calibrate(options.sources, options.fpr, config, out)
    print(f"{options.out}: {detector_summary(out)}")


def evaluate(options: Namespace, settings: list[str]) -> None:
    """Measure a detector on a run or on labelled texts."""
    config, out = _load(options, settings)
    from rayrag.report.terminal import evaluation_summary
    from rayrag.study.evaluate import evaluate

    print(f"{evaluation_summary(evaluate(options.sources, config, out))}\nResults are in {options.out}")


def scan(options: Namespace, settings: list[str]) -> None:
    """Give every document of a corpus a verdict. Run again, it scores only new and edited text."""
    config, out = _load(options, settings)
    from rayrag.report.scan import scan_summary
    from rayrag.study.scan import scan

    print(f"{scan_summary(scan(options.sources, config, out))}\nResults are in {options.out}")


def serve(options: Namespace, settings: list[str]) -> None:
    """Serve the filter over HTTP: /v1/detect, /v1/filter and Cohere's /v2/rerank."""
    if not 0 < options.port < 65536:
        raise UserError("--port must lie between 1 and 65535")
    from rayrag.config.loading import load_config

    config = load_config(options.config, settings, options.detector)
    from rayrag.study.serve import serve

    serve(config, options.host, options.port)


def paraphrase_build(options: Namespace, settings: list[str]) -> None:
    """Make a data set of human and LLM texts with their paraphrases, as in the HLPC paper."""
    options.config = f"paraphrase-{options.config}" if options.config in ("demo", "paper") else options.config
    config, out = _load(options, settings)
    from rayrag.report.paraphrase import as_text, dataset_table
    from rayrag.study.paraphrase_build import build

    build(config, out)
    print(f"{config.note or ''}\n{as_text(dataset_table(out))}\nThe texts are in {options.out}")


def paraphrase_evaluate(options: Namespace, settings: list[str]) -> None:
    """Measure a detector on the five pairings of human and LLM texts and their paraphrases."""
    config, out = _load(options, settings)
    from rayrag.report.paraphrase import as_text, table_3
    from rayrag.study.paraphrase_evaluate import evaluate

    evaluate(options.sources, config, out)
    print(f"{as_text(table_3(out))}\nEach pairing's figures and ROC curve are in {options.out}")


def paraphrase_train(options: Namespace, settings: list[str]) -> None:
    """Train detectors without and with human paraphrases as negatives, and compare them."""
    config, out = _load(options, settings)
    from rayrag.report.paraphrase import as_text, negatives_table
    from rayrag.study.paraphrase_train import train

    train(options.sources, config, out)
    print(f"{as_text(negatives_table(out))}\nEach pairing's figures and the detectors are in {options.out}")


def _load(options: Namespace, settings: list[str]) -> tuple[Config, Location]:
    from rayrag.config.loading import load_config

    config = load_config(options.config, settings, getattr(options, "detector", None))
    from rayrag.storage.location import Location

    return config, Location.of(options.out)
