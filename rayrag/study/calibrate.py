"""`rayrag calibrate`: a given detector's thresholds, from texts that are taken as human."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.detection import calibration
from rayrag.detection.folder import DETECTOR, copy_checkpoint, text_hash, write_record
from rayrag.detection.ngrams import NGRAMS
from rayrag.errors import UserError
from rayrag.evaluation.human_sample import draw_human_texts
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, claim, is_finished, write_manifest
from rayrag.study.preflight import pinned_detector
from rayrag.study.running import running

log = logging.getLogger(__name__)


def calibrate(sources: Sequence[str], fpr: float, config: Config, out: Location) -> None:
    started = time.monotonic()
    pinned = pinned_detector(config, to_calibrate=True)
    settings = replace(config.calibration, unit=config.calibration.unit or "documents")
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
