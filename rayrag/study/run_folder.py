"""The layout of a run, and the rule that finished results are never altered."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import yaml

from rayrag.config.schema import DetectorConfig
from rayrag.detection.detectors import PinnedDetector, pin_detector
from rayrag.detection.folder import DETECTOR
from rayrag.errors import UserError
from rayrag.retrieval.index import INDEX
from rayrag.simulation.tables import SCHEMAS, Identities, RunTables
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, is_finished, read_manifest, refuse_changes, write_manifest
from rayrag.study.identities import (
    data_identity,
    detector_identity,
    loop_identity,
)
from rayrag.study.preflight import Study
from rayrag.training.examples import DATA
from rayrag.watermark.spec import save_spec

RUN = "run"


class RunFolder:
    def __init__(self, folder: Location, study: Study) -> None:
        self.location = folder
        self.tables = RunTables(folder)
        self._study = study

    @property
    def is_finished(self) -> bool:
        return bool((read_manifest(self.location, RUN) or {}).get("finished"))

    def detector(self, arm: str) -> Location:
        return self.location / f"detectors/{arm}"

    def data(self, arm: str) -> Location:
        return self.location / f"data/{detector_identity(self._study, arm)['synthesis.data']}"

    def trained_detector(self, arm: str) -> PinnedDetector:
        allow_pickle = self._study.config.detectors[arm].allow_pickle
        pinned = pin_detector(f"detectors.{arm}", DetectorConfig(str(self.detector(arm)), allow_pickle=allow_pickle))
        used = self.tables.marker(arm, 1)["identity"]["arm"]["weights"] if arm in self.tables.committed() else None
        if used not in (None, pinned.model.config.revision):
            raise UserError(f"{self.detector(arm)} is not the detector that the finished loops of {arm} used")
        return pinned

    def refuse_changes(self, identities: Identities) -> None:
        study, config = self._study, self._study.config
        committed = self.tables.committed()
        for arm, loop, marker in self.tables.markers():
            result, stored = f"loops of {arm} in {self.location}", marker["identity"]
            # Also for an arm that this command leaves out, as it shares the table with the others.
            refuse_changes(stored["loop"], identities.loop, result)
            if marker["rows"]["answers"]:
                refuse_changes(stored["answers"], identities.answers, result)
            elif arm in config.arms and config.is_answered(loop) and config.loops >= committed[arm]:
                raise UserError(f"answer_loops now includes loop {loop}, which would alter the finished {result}")
            own = {key: value for key, value in stored["arm"].items() if key != "weights"}
            if arm in config.arms:
                refuse_changes(own, identities.arms[arm], result)
            elif "synthesis.data" in own:
                refuse_changes(own, own | data_identity(study, own["synthesis.data"]), result)
        if config.needs_index and not study.corpus.index:
            is_finished(self.location / "index", INDEX, study.corpus.identity)
        for arm in study.bases:
            identity = detector_identity(study, arm)
            is_finished(self.data(arm), DATA, data_identity(study, identity["synthesis.data"]))
            is_finished(self.detector(arm), DETECTOR, identity)

    def write_inputs(self) -> None:
        """config.yaml describes all that the folder holds, also arms and loops that this command leaves out.
        When it changes, the run is unfinished until its metrics and report are written again."""
        config = self._study.config
        resolved = dataclasses.asdict(self._study.resolved())
        del resolved["stated_index"]
        committed = self.tables.committed()
        if left_out := [arm for arm in committed if arm not in config.arms]:
            earlier = yaml.safe_load((self.location / "config.yaml").read_bytes())
            resolved["arms"] = list(dict.fromkeys([*(a for a in earlier["arms"] if a in committed), *config.arms]))
            for arm in set(left_out) & set(earlier["detectors"]):
                detector = resolved["detectors"][arm] = earlier["detectors"][arm]
                if earlier.get("filter", resolved["filter"]) != resolved["filter"]:
                    detector["filter"] = detector["filter"] or earlier["filter"]
                if detector["data"] and earlier["training"] != resolved["training"]:
                    detector["training"] = earlier["training"] | detector["training"]
        resolved["loops"] = max([config.loops, *committed.values()])
        file, text = self.location / "config.yaml", yaml.safe_dump(resolved, sort_keys=False).encode()
        if not file.is_file() or file.read_bytes() != text:
            self.write_manifest(finished=False)
            file.write_bytes(text)
        for name, generator in self._study.generators.items():
            if generator.config.watermark:
                save_spec(self.location / f"watermarks/{name}.yaml", generator.config.watermark)
        rows = [
            {"dataset": q.dataset, "question_id": q.id, "question": q.text, "answers": list(q.answers)}
            for q in self._study.questions
        ]
        (self.location / "questions.parquet").write_table(pa.Table.from_pylist(rows))

    def write_manifest(
        self, finished: bool, calls: Mapping[str, Any] | None = None, recall: float | None = None
    ) -> None:
        """`calls`: this command's model calls, which are added to those of earlier ones."""
        earlier = read_manifest(self.location, RUN) or {}
        totals = earlier.get("model_calls", {})
        for name, tally in (calls or {}).items():
            new = {key: value for key, value in dataclasses.asdict(tally).items() if key != "waiting"}
            totals[name] = {key: round(totals.get(name, {}).get(key, 0) + value, 1) for key, value in new.items()}
        markers = [marker for _, _, marker in self.tables.markers()]
        seconds = {"simulate": round(sum(marker["seconds"] for marker in markers), 1)}
        stages = {"index": self.location / "index"}
        for kind in ("dense", "ivfpq", "index/dense", "index/ivfpq", "data", "detectors", "likelihoods"):
            files = [file for file in (self.location / kind).files() if file.name == MANIFEST]
            folders = [Location(file.uri.rpartition("/")[0]) for file in files]
            stages |= {f"{kind}/{folder.name}": folder for folder in folders}
        for name, folder in stages.items():
            if (folder / MANIFEST).is_file():
                seconds[name] = sum((folder / MANIFEST).read_json().get("seconds", {}).values())
        models = {
            name: {"model": model.config.plugin or model.config.model, "revision": model.config.revision}
            for name, model in self._study.models.items()
        }
        write_manifest(
            self.location,
            RUN,
            loop_identity(self._study),
            finished,
            loops=self.tables.committed(),
            models=earlier.get("models", {}) | models,
            rows={name: sum(marker["rows"][name] for marker in markers) for name in SCHEMAS},
            seconds=seconds,
            model_calls=totals,
            retriever_recall=earlier.get("retriever_recall") if recall is None else recall,
        )
