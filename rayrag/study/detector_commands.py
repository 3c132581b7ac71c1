"""`rayrag calibrate` and `rayrag evaluate`: a given detector on given texts."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.corpus.downloads import download
from rayrag.corpus.labelled import Labelled, read_labelled
from rayrag.corpus.rows import column_name
from rayrag.detection import calibration
from rayrag.detection.assessment import MAX_GROUPS, assess, scored_table
from rayrag.detection.card import calibration_status
from rayrag.detection.detectors import PinnedDetector, pin_detector
from rayrag.detection.folder import DETECTOR, copy_checkpoint, text_hash, was_used, write_record
from rayrag.detection.ngrams import NGRAMS
from rayrag.errors import UserError
from rayrag.evaluation.human_sample import draw_human_texts
from rayrag.evaluation.run_texts import read_run
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, begin, claim, is_finished, read_manifest, write_manifest
from rayrag.study.preflight import Study
from rayrag.study.run_folder import RUN
from rayrag.study.running import running

log = logging.getLogger(__name__)

EVALUATION = "evaluation"
_USUAL_BREAKDOWNS = ("generator", "mode", "loop", "paraphrase_rounds")


def calibrate(sources: Sequence[str], fpr: float, config: Config, out: Location) -> None:
    started = time.monotonic()
    pinned, settings = (
        pinned_detector(config, to_calibrate=True),
        replace(config.calibration, unit=config.calibration.unit or "documents"),
    )
    if pinned.policy.use_question:
        raise UserError("this detector takes the question, and human documents come with none")
    if pinned.config.model == str(out):
        raise UserError("--out must be a new folder: the detector that is given stays as it is")
    texts, left_out = draw_human_texts(sources, config, pinned.used_texts)
    advice = f"Bring more texts of {settings.min_words} words or more, or raise --fpr or calibration.max_texts"
    advice += f". {left_out:,} that the detector was made from do not count" if left_out else ""
    calibration.require_sample(sum(len(text.split()) >= settings.min_words for text in texts), fpr, advice)
    identity = {"fpr": fpr, "the texts": fingerprint(texts), **flatten("calibration", settings)}
    identity |= flatten("detector", pinned.identity)
    with claim(out, DETECTOR):
        if is_finished(out, DETECTOR, identity):
            return
        begin(out, DETECTOR, identity, "fitting", "training", NGRAMS)
        log.info("calibrate: taking %s %s as human-written", f"{len(texts):,}", settings.unit)
        earlier = pinned.record or {}
        with running(config, pinned.steps(DETECTOR), out) as pool:
            detector = pinned.joined(DETECTOR, pool.detector)
            samples = list(map(calibration.Sample, texts))
            policy, facts = calibration.calibrate(
                pinned.policy, detector, samples, fpr, settings, earlier.get("llm_scores", ())
            )
        has_weights = bool(earlier) and not earlier["scorer"]
        if has_weights:
            copy_checkpoint(Location.of(pinned.model.config.model or ""), out)
        model = pinned.model.config
        record = {
            "max_tokens": model.max_tokens,
            "origin": earlier.get("origin")
            or {"model": model.plugin or f"{model.model or 'none'}, as a {model.kind} detector"},
            "calibration": facts | {"unit": settings.unit},
            "evaluation": None,  # the earlier figures were those of other thresholds
            "llm_scores": earlier.get("llm_scores", []),
            "losses": earlier.get("losses", []),
        }
        used = {*pinned.used_texts, *map(text_hash, texts)}
        write_record(out, policy, None if has_weights else pinned.model, pinned.watermark, record, used)
        (out / "work").delete()
        seconds = {"calibrate": round(time.monotonic() - started, 1)}
        write_manifest(out, DETECTOR, identity, finished=True, rows={"calibration": len(texts)}, seconds=seconds)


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


def pinned_detector(config: Config, to_calibrate: bool = False) -> PinnedDetector:
    assert config.detector is not None
    if config.detector.data:
        raise UserError("detector.data is for a run's arms. Here, give a detector that is ready")
    Study(config).check_reuse()
    return pin_detector("detector", config.detector, to_calibrate)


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
