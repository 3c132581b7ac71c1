"""`rayrag run`: index, synthesize, train, simulate every arm, score, and report."""

from rayrag.config.schema import Config
from rayrag.report.files import REPORT, delete_report
from rayrag.retrieval.index import INDEX
from rayrag.runtime.hardware import this_machine
from rayrag.runtime.session import cluster_address, ray_session
from rayrag.simulation.scoring import score_run
from rayrag.simulation.tables import Identities
from rayrag.storage.location import Location
from rayrag.storage.manifest import claim, is_finished, read_manifest
from rayrag.study.identities import run_identities, weights_identity
from rayrag.study.likelihoods import score_likelihoods
from rayrag.study.plan import as_configured
from rayrag.study.preflight import Study
from rayrag.study.readiness import require_capacity, require_generators, require_retriever
from rayrag.study.run_folder import RUN, RunFolder


def run(config: Config, out: Location) -> None:
    study = Study(config)
    study.check_settings()
    is_new = read_manifest(out, RUN) is None
    if is_new:  # before a corpus is downloaded or read
        if not cluster_address(config.resources):
            require_capacity(config, [as_configured(this_machine(), config)], out)
        _require_ready(study)
    identities = run_identities(study)
    with claim(out, RUN):
        folder = RunFolder(out, study)
        folder.refuse_changes(identities)
        folder.tables.drop_uncommitted()
        folder.write_inputs()
        committed = folder.tables.committed()
        if any(committed.get(arm, 0) < config.loops for arm in config.arms):
            if not is_new:
                _require_ready(study)
            folder.write_manifest(finished=False)
            with ray_session(config.resources):
                _advance(study, folder, identities)
        is_scored_anew = score_likelihoods(study, out)
        outputs = ["metrics.csv", *([REPORT] if config.report else [])]
        if is_scored_anew or not folder.is_finished or not all((out / name).is_file() for name in outputs):
            _conclude(config, folder)


def _require_ready(study: Study) -> None:
    study.check_reuse()
    require_generators(study.models)
    require_retriever(study.config)


def _conclude(config: Config, folder: RunFolder) -> None:
    out = folder.location
    delete_report(out)
    (out / "metrics.csv").write_csv(score_run(folder.tables, config.human_at))
    folder.write_manifest(finished=True)
    if config.report:
        from rayrag.study.reporting import report  # matplotlib is slow to import

        report([out], out)


def _advance(study: Study, folder: RunFolder, identities: Identities) -> None:
    # These import Ray, which has to wait for the session's environment.
    from rayrag.simulation.loop import simulate
    from rayrag.study.stages import open_stages

    with open_stages(study, study.models, folder.location) as stages:
        is_indexed = not study.config.needs_index or is_finished(
            folder.location / "index", INDEX, study.corpus.identity
        )
        require_capacity(study.config, stages.pool.nodes, folder.location, is_indexed)
        detectors = dict(study.ready_detectors)
        try:
            for arm in study.bases:
                twins = (
                    a
                    for a in detectors
                    if a in study.bases and weights_identity(study, a) == weights_identity(study, arm)
                )
                stages.train(arm, folder.data(arm), folder.detector(arm), next(map(folder.detector, twins), None))
                detectors[arm] = folder.trained_detector(arm)
                identities.arms[arm]["weights"] = detectors[arm].model.config.revision
            simulate(stages.system(detectors), study.questions, folder.tables, identities)
        finally:
            folder.write_manifest(finished=False, calls=stages.pool.tallies(), recall=stages.recall)
