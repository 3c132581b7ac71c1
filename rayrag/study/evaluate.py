"""`rayrag evaluate`: a given detector on labelled texts."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.corpus.downloads import download
from rayrag.corpus.labelled import Labelled, read_labelled
from rayrag.corpus.rows import column_name
from rayrag.detection.assessment import MAX_GROUPS, assess, scored_table
from rayrag.detection.card import calibration_status
from rayrag.detection.folder import DETECTOR, was_used
from rayrag.errors import UserError
from rayrag.evaluation.run_texts import read_run
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, begin, claim, is_finished, read_manifest, write_manifest
from rayrag.study.preflight import pinned_detector
from rayrag.study.run_folder import RUN
from rayrag.study.running import running

log = logging.getLogger(__name__)

EVALUATION = "evaluation"
_USUAL_BREAKDOWNS = ("generator", "mode", "loop", "paraphrase_rounds")


def evaluate(sources: Sequence[str], config: Config, out: Location) -> dict[str, Any]:
    """Scores are kept, so asking again for another breakdown runs no model."""
    started = time.monotonic()
    pinned = pinned_detector(config)
    given = _labelled(sources, config)
    distinct: dict[tuple[object, ...], Labelled] = {}
    for t in given:
        distinct.setdefault((t.text, t.is_llm, pinned.policy.use_question and t.question, t.is_llm and str(t.facts)), t)
    texts = [t for t in distinct.values() if not was_used(t.text, pinned.used_texts, config.index)]
    if not texts:
        raise UserError("the detector was trained or calibrated on every one of these texts")
    if pinned.policy.use_question and not all(text.question for text in texts):
        raise UserError("this detector takes the question, and some texts come with none: add a question column")
    by = _breakdowns(texts, config.by)
    identity = {"the texts": fingerprint(texts), **flatten("detector", pinned.identity)}
    with claim(out, EVALUATION):
        scores = out / "scores/00000.parquet"
        if not is_finished(out, EVALUATION, identity):
            begin(out, EVALUATION, identity)
            log.info("evaluate: scoring %s texts", f"{len(texts):,}")
            with running(config, pinned.steps(DETECTOR), out) as pool:
                detector = pinned.joined(DETECTOR, pool.detector)
                decisions = pinned.policy.decide(detector, [t.text for t in texts], [t.question for t in texts])
            scores.write_table(pa.Table.from_pandas(scored_table(texts, decisions), preserve_index=False))
            seconds = {"score": round(time.monotonic() - started, 1)}
            write_manifest(out, EVALUATION, identity, finished=True, rows={"scores": len(texts)}, seconds=seconds)
        metrics = assess(scores.read_table().to_pandas(), by, pinned.policy.threshold is not None)
        left_out = {"repeated": len(given) - len(distinct), "used_by_the_detector": len(distinct) - len(texts)}
        metrics |= {
            "detector": calibration_status(pinned.policy, pinned.model.config.kind),
            "target_fpr": pinned.policy.target_fpr,
            "left_out": left_out,
        }
        (out / "metrics.json").write_json(metrics)
    return metrics


def _labelled(sources: Sequence[str], config: Config) -> list[Labelled]:
    texts, files = [], []
    for source in sources:
        folder = download(source)
        if not (folder / MANIFEST).is_file():
            files.append(source)
        elif (folder / "examples.parquet").is_file():
            files.append(str(folder / "examples.parquet"))
        elif read_manifest(folder, RUN):
            if config.where:
                raise UserError("where= narrows files. For a run, use by= and read the group")
            texts += read_run(folder)
    return texts + (read_labelled(files, config.columns, config.where) if files else [])


def _breakdowns(texts: Sequence[Labelled], asked: Sequence[str] | None) -> list[str]:
    values: dict[str, set[str]] = {"length": {""}}
    for name, value in (fact for text in texts for fact in (text.facts or {}).items()):
        values.setdefault(name, set()).add(value)
    if asked is None:
        return [
            *(name for name in _USUAL_BREAKDOWNS if 1 < len(values.get(name, set()) - {""}) <= MAX_GROUPS),
            "length",
        ]
    for name in (names := list(map(column_name, asked))):
        if name not in values:
            raise UserError(f"by={name}: no such column among {', '.join(values)}")
        if len(values[name]) > MAX_GROUPS and name != "length":
            raise UserError(f"by={name}: it has {len(values[name]):,} values, and a breakdown takes up to {MAX_GROUPS}")
    return names
