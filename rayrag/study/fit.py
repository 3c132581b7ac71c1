"""`rayrag fit`: from a human corpus alone to a calibrated detector."""

import logging
from dataclasses import replace

from rayrag.config.schema import Config, DetectorConfig
from rayrag.detection.calibration import require_sample
from rayrag.detection.folder import DETECTOR
from rayrag.errors import UserError
from rayrag.retrieval.index import INDEX
from rayrag.runtime.hardware import this_machine
from rayrag.runtime.session import cluster_address, ray_session
from rayrag.storage.location import Location
from rayrag.storage.manifest import claim, is_finished, read_manifest
from rayrag.study.identities import (
    data_identity,
    detector_identity,
)
from rayrag.study.preflight import Study
from rayrag.study.readiness import require_generators
from rayrag.training.examples import DATA

log = logging.getLogger(__name__)

WORK = "fit work"
_ARM = "detector"


def fit(config: Config, out: Location) -> None:
    """The index and the training data hold corpus text, so they stay only in a folder that `work` names."""
    writers = {
        name: replace(config.generators[name], watermark=None)
        for name in config.synthesis_generators(config.synthesis.data)
    }
    wants_gpu = any(generator.uses("vllm") for generator in writers.values())
    if wants_gpu and not cluster_address(config.resources) and not this_machine().gpus:
        raise UserError("fit's default models need a GPU, and this machine has none: add preset=cpu")
    trained = {_ARM: DetectorConfig(data=config.synthesis.data)}
    study = Study(
        replace(
            config,
            arms=[_ARM],
            detectors=trained,
            generators=writers,
            reranker=None,
            retriever=config.retriever.as_bm25,
        )
    )
    if config.training.use_question:
        raise UserError("fit trains a detector that reads the passage alone: leave training.use_question false")
    if fpr := config.training.target_fpr:
        require_sample(config.synthesis.calibration_passages, fpr)
    study.check_reuse()
    identity = detector_identity(study, _ARM)
    scratch = out / "fitting"
    work = Location.of(config.work) if config.work else scratch
    if config.work and out.holds(work):
        raise UserError("work must lie outside --out, as a detector folder holds no corpus text")
    with claim(out, DETECTOR):
        if not is_finished(out, DETECTOR, identity):
            for kind, wanted in ((INDEX, study.corpus.identity), (DATA, data_identity(study, config.synthesis.data))):
                stored = None if config.work else read_manifest(scratch / kind, kind)
                if stored and stored["finished"] and stored["identity"] != wanted:  # of an attempt with other settings
                    (scratch / kind).delete()
            require_generators(study.generators)
            log.info("fit: taking the corpus as human-written. If part of it may not be, narrow it with where=")
            with claim(work, WORK), ray_session(config.resources):
                from rayrag.study.stages import open_stages

                with open_stages(study, study.models, work) as stages:
                    stages.train(_ARM, work / "data", out)
        scratch.delete()
