"""What a release stored opens whole in this one."""

import json

import pandas as pd
import pytest

from rayrag import load_detector
from rayrag.storage.manifest import FORMAT
from tests.harness import rayrag
from tests.storage.stored_sample import COMMANDS, SAMPLES, unpack


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def stored(request, tmp_path, monkeypatch):
    unpack(SAMPLES / f"format-{request.param}.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["bm25.trec", "dense.trec"])
def test_an_index_ranks_as_it_did(stored, name):
    before = (stored / name).read_text()
    (stored / name).unlink()
    assert rayrag(*COMMANDS[name]) == 0
    assert (stored / name).read_text() == before != ""


def test_a_detector_scores_as_it_did(stored):
    texts, scanned = pd.read_json("corpus.jsonl", lines=True).text, pd.read_parquet("scan/scores")
    decisions = load_detector("run/detectors/rad", dtype="float32").detect(list(texts))
    assert [decision.llm_score for decision in decisions] == pytest.approx(list(scanned.llm_score), abs=1e-5)
    assert sum(d.verdict != verdict for d, verdict in zip(decisions, scanned.verdict, strict=True)) <= 1  # a tie
    assert set(scanned.verdict) == {"human", "llm"}


def test_every_command_takes_its_folder_as_finished_and_reports_it(stored):
    def outputs():
        files = set(stored.rglob("*.parquet")) - {stored / "run/questions.parquet", *stored.glob("scan/scores/*")}
        return {file: file.stat().st_mtime_ns for file in files}

    before = outputs()
    for command in COMMANDS.values():
        assert rayrag(*command) == 0
    assert outputs() == before
    assert rayrag("report", "scan", "evaluation", "texts", "pairings", "--out", "others") == 0


def test_a_run_gains_a_loop_and_lends_its_model_calls(stored, ray):
    before = pd.read_csv("run/metrics.csv")
    assert rayrag("run", "study.yaml", "--out", "new", "arms=none,ots", "reuse_from=run", "likelihoods={}") == 0
    calls = json.loads((stored / "new/manifest.json").read_text())["model_calls"]
    assert {name: tally["computed"] for name, tally in calls.items()} == {"reranker": 0, "ots": 0, "echo": 0}
    assert rayrag(*COMMANDS["run"], "loops=3", "likelihoods={}", "report=true") == 0
    after = pd.read_csv("run/metrics.csv")
    pd.testing.assert_frame_equal(after[after.loop < 3].reset_index(drop=True), before)
    assert all(
        (stored / f"run/report/tables/{name}.csv").exists() for name in ("training-data", "likelihood-means-scorer")
    )


@pytest.mark.parametrize("name", [name for name in COMMANDS if not name.endswith(".trec")])
def test_a_newer_format_is_refused_by_name(stored, name, capsys):
    manifest = stored / name / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    assert rayrag(*COMMANDS[name]) == 2
    assert f"{stored / name} has format {FORMAT + 1}" in capsys.readouterr().err
