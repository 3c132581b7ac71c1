"""`rayrag paraphrase evaluate`: the HLPC paper's experiments."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from rayrag.config.loading import flatten
from rayrag.config.schema import Config, WatermarkConfig
from rayrag.detection.card import calibration_status
from rayrag.detection.detectors import PinnedDetector
from rayrag.detection.folder import DETECTOR
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.paraphrase.dataset import Dataset, read_dataset
from rayrag.paraphrase.figures import pairing_metrics, roc_curves, table_3
from rayrag.paraphrase.pairings import paired_texts, with_verdicts, without_used
from rayrag.report.drawing import draw
from rayrag.report.paraphrase import roc_picture
from rayrag.storage.location import Location
from rayrag.storage.manifest import begin, claim, is_finished, write_manifest
from rayrag.study.preflight import pinned_detector
from rayrag.study.running import running
from rayrag.watermark.spec import identity_of

log = logging.getLogger(__name__)

EVALUATION = "paraphrase evaluation"
_NO_KEY = (
    "the published HLPC files come without their watermark's key, and the usual key finds no signal in them on a CPU, "
    "so they cannot be tested for a watermark. Make watermarked texts with `rayrag paraphrase build`"
)


def evaluate(sources: Sequence[str], config: Config, out: Location) -> None:
    started = time.monotonic()
    dataset = read_dataset(sources, config.where)
    detectors = _detectors(dataset, config)
    some = next(iter(detectors.values()))
    if some.policy.use_question:
        raise UserError("this detector takes the question, and paraphrases come with none")
    match_lengths = config.paraphrase.match_lengths
    match_lengths = dataset.watermarks is not None if match_lengths is None else match_lengths
    given = paired_texts([lineage for lineage in dataset.lineages if lineage.generator in detectors], match_lengths)
    texts = without_used(given, some.used_texts)
    if texts.empty:
        raise UserError("no pair of texts is left: all are empty, or the detector was made from them")
    identity = {"paraphrase.match_lengths": match_lengths, "the texts": fingerprint(dataset.lineages)}
    for generator, pinned in detectors.items():
        identity |= flatten(f"the detector for {generator}", pinned.identity)
    with claim(out, EVALUATION):
        log.info("The detector is %s.", calibration_status(some.policy, some.model.config.kind))
        if left_out := given.unit.nunique() - texts.unit.nunique():
            log.info("Left out: %s documents that the detector was made from.", f"{left_out:,}")
        if is_finished(out, EVALUATION, identity):
            return
        begin(out, EVALUATION, identity)
        log.info("evaluate: scoring %s distinct texts", f"{texts.text.nunique():,}")
        is_watermark = some.model.config.kind == "watermark"
        with running(config, some.steps(DETECTOR), out) as pool:
            scores = pd.concat(
                with_verdicts(mine, pinned.policy, pinned.joined(DETECTOR, pool.detector), is_watermark)
                for generator, mine in texts.groupby("generator")
                for pinned in [detectors[generator]]
            )
        log.info("evaluate: computing the intervals")
        (out / "scores/00000.parquet").write_table(pa.Table.from_pandas(scores, preserve_index=False))
        has_threshold, curves = some.policy.threshold is not None, roc_curves(scores)
        (out / "metrics.csv").write_csv(pairing_metrics(scores, has_threshold))
        (out / "table3.csv").write_csv(table_3(scores, has_threshold))
        (out / "roc.csv").write_csv(curves)
        (out / "roc.svg").write_bytes(*draw(roc_picture(curves), "svg"))
        seconds = {"evaluate": round(time.monotonic() - started, 1)}
        write_manifest(out, EVALUATION, identity, finished=True, rows={"scores": len(scores)}, seconds=seconds)


def _detectors(dataset: Dataset, config: Config) -> dict[str, PinnedDetector]:
    """By generator. `watermark: true` stands for the spec that the data set has for each."""
    detector = config.detector
    assert detector is not None
    generators = sorted({lineage.generator for lineage in dataset.lineages})
    if detector.watermark and dataset.watermarks is None:
        raise UserError(_NO_KEY)
    if detector.watermark and not (stated := detector.watermark[0]).tokenizer:
        specs = {name: spec for name, spec in (dataset.watermarks or {}).items() if name in generators}
        if stated.key_env != WatermarkConfig.key_env:
            specs = {name: replace(spec, key_env=stated.key_env) for name, spec in specs.items()}
        if not specs:
            raise UserError("no generator of these texts watermarks")
        return {
            n: pinned_detector(replace(config, detector=replace(detector, watermark=[s]))) for n, s in specs.items()
        }
    pinned = pinned_detector(config)
    if tested := (pinned.watermark or pinned.model).identity.get("watermark"):
        if dataset.watermarks is None:
            raise UserError(_NO_KEY)
        if not any(identity_of(spec) in tested for spec in dataset.watermarks.values()):
            log.warning(
                "The detector tests for another watermark than these texts carry. `--detector watermark` is theirs."
            )
    return dict.fromkeys(generators, pinned)
