"""`rayrag run`: index, synthesize, train, simulate every arm, and score."""

from collections.abc import Mapping
from typing import Any

from rayrag.config.schema import Config, DetectorConfig
from rayrag.detection.detectors import pin_detector
from rayrag.errors import UserError
from rayrag.runtime.session import ray_session
from rayrag.simulation.scoring import score_run
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity, claim
from rayrag.study.preflight import Study
from rayrag.study.run_folder import RUN, RunFolder


def run(config: Config, out: Location) -> None:
    study = Study(config)
    identities = study.check_run()
    with claim(out, RUN):
        folder = RunFolder(out, study)
        folder.refuse_changes(identities)
        folder.tables.drop_uncommitted()
        folder.write_inputs()
        committed = folder.tables.committed()
        if any(committed.get(arm, 0) < config.loops for arm in config.arms):
            folder.write_manifest(finished=False, calls={})
            with ray_session(config.resources):
                calls = _advance(study, folder, identities)
        else:
            calls = {}
        metrics = score_run(folder.tables, study.questions, config.human_at)
        (out / "metrics.csv").write_bytes(metrics.to_csv(index=False).encode())
        folder.write_manifest(finished=True, calls=calls)


def _advance(study: Study, folder: RunFolder, identities: Mapping[str, Identity]) -> Mapping[str, Any]:
    # These import Ray, which has to wait for the session's environment.
    from rayrag.simulation.loop import simulate
    from rayrag.study.stages import open_stages

    with open_stages(study, study.models, folder.location) as stages:
        detectors = dict(study.ready_detectors)
        identities = dict(identities)
        for arm in study.bases:
            stages.train(arm, folder.data(arm), folder.detector(arm))
            detectors[arm] = pin_detector(f"detectors.{arm}", DetectorConfig(model=str(folder.detector(arm))))
            weights = detectors[arm].model.config.revision
            if arm in folder.tables.committed() and folder.tables.marker(arm, 1)["identity"]["weights"] != weights:
                raise UserError(f"{folder.detector(arm)} is not the detector that the finished loops of {arm} used")
            identities[arm] = identities[arm] | {"weights": weights}
        simulate(stages.system(detectors), study.questions, folder.tables, identities)
        return stages.pool.tallies()
