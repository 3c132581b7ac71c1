"""`rayrag report`: stored results as a page, figures and tables."""

import itertools
import logging
import posixpath
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from rayrag.errors import UserError
from rayrag.report import evaluation, paraphrase, scan
from rayrag.report.files import replace_report
from rayrag.report.parts import Part, Picture, Report, Table
from rayrag.report.rendering import render
from rayrag.report.runs import outline
from rayrag.report.runs.experiment import experiments_of
from rayrag.report.runs.rankings import rankings
from rayrag.report.runs.stored import StoredRun
from rayrag.storage.location import Location
from rayrag.storage.manifest import claim, read_manifest, write_manifest

log = logging.getLogger(__name__)

_RUN, _REPORT = "run", "report"
_OTHERS: dict[str, tuple[str, Callable[[Location], Iterable[Part]]]] = {
    "evaluation": ("A detector on labelled texts", evaluation.evaluation_parts),
    "scan": ("A scan for LLM-written text", scan.scan_parts),
    "paraphrases": ("Paraphrases", paraphrase.dataset_parts),
    "paraphrase evaluation": ("Detection under paraphrase", paraphrase.evaluation_parts),
    "paraphrase training": ("Human paraphrases in training", paraphrase.training_parts),
}


def report(folders: Sequence[Location], out: Location, followed: Sequence[str] = ()) -> None:
    """`out` is the one folder itself, or a folder of the report's own."""
    manifests = list(map(_manifest, folders))
    runs = [StoredRun(*run) for run in zip(_names(folders), folders, manifests, strict=True) if run[2]["kind"] == _RUN]
    if runs and len(runs) < len(folders):
        raise UserError("a report is of runs, or of other results: give each kind a command of its own")
    experiments = experiments_of(runs)
    if followed and len(experiments) != 1:
        raise UserError("--question is for the report of one run, or of its seeds")
    is_beside = list(folders) == [out]
    with nullcontext() if is_beside else claim(out, _REPORT):
        log.info("report: drawing the stored results")
        if runs:
            contents = outline.of_several(experiments) if experiments[1:] else outline.of_one(experiments[0], followed)
        else:
            contents = _of_others(folders, manifests)
        files = render(contents)
        replace_report(out, itertools.chain(rankings(runs[0]) if len(runs) == 1 else (), files.items()))
        if not is_beside:
            write_manifest(out, _REPORT, {"folders": list(map(str, folders))}, finished=True)


def _manifest(folder: Location) -> dict[str, Any]:
    manifest = read_manifest(folder, None)
    if manifest is None:
        raise UserError(f"{folder} holds no results of rayrag: it has no manifest.json")
    if manifest["kind"] not in (_RUN, *_OTHERS):
        raise UserError(
            f"{folder} is a rayrag {manifest['kind']} folder. A report is of run, evaluate, scan or paraphrase"
        )
    if manifest["kind"] != _RUN and not manifest["finished"]:
        raise UserError(f"{folder} is unfinished: run the command that makes it again")
    return manifest


def _names(folders: Sequence[Location]) -> list[str]:
    """As much of their paths as tells them apart."""
    names = [folder.name for folder in folders]
    if len(set(names)) == len(names):
        return names
    paths = [f"/{folder.path.lstrip('/')}" for folder in folders]
    return [posixpath.relpath(path, posixpath.commonpath(paths)) for path in paths]


def _of_others(folders: Sequence[Location], manifests: Sequence[dict[str, Any]]) -> Report:
    names = _names(folders)
    contents = Report(f"rayrag: {', '.join(names)}")
    for at, (name, folder, manifest) in enumerate(zip(names, folders, manifests, strict=True), 1):
        title, parts_of = _OTHERS[manifest["kind"]]
        parts = list(parts_of(folder))
        if folders[1:]:
            title = f"{title}: {name}"
            parts = [replace(p, name=f"{p.name}-{at}") if isinstance(p, Table | Picture) else p for p in parts]
        contents.add(title, parts)
    return contents
