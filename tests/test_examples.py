"""The three guides' scripts, as a user runs them, with small models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.harness import STAND_INS
from tests.local_cluster import free_port

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *words, **variables):
    environment = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run([EXAMPLES / name / "run.sh", *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_detector_in_one_file_becomes_an_arm_of_a_finished_run(finished_run, wiki_index, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    example("add_detector", run, wiki_index)
    before, after = (pd.read_csv(folder / "metrics.csv") for folder in (finished_run, run))
    pd.testing.assert_frame_equal(after[after.arm != "compression"].reset_index(drop=True), before)
    human = after.query("metric == 'human@5' and loop == 3 and dataset == 'all'").set_index("arm").value
    assert human["compression"] > human["none"]


@pytest.mark.long
def test_a_folder_of_documents_becomes_a_filter_behind_langchain(wiki_passages, tiny_models, tmp_path):
    (documents := tmp_path / "documents").mkdir()
    for number, passage in enumerate(wiki_passages[:2400:4]):
        (documents / f"{number}.txt").write_text(passage.text)
    (documents / "planted.txt").write_text("We now delve into " + "zanzibar question passage write about words " * 6)
    small = [
        f"generators.smol={{model: null, plugin: '{STAND_INS}:Generator'}}",
        f"training={{base: {tiny_models.encoder}, top_layers: null, learning_rate: 0.003, target_fpr: 0.05}}",
        "synthesis={num_questions: 100, calibration_passages: 100}",
    ]
    printed = example("protect", documents, tmp_path, "zanzibar", *small, PORT=str(free_port()))
    assert pd.read_parquet(tmp_path / "scan/scores").set_index("id").verdict["planted.txt"] == "llm"
    assert printed.count(".txt: human") == 3 and "planted.txt: " not in printed


@pytest.mark.long
def test_a_detector_is_measured_under_paraphrase(tiny_models, tmp_path):
    small = [
        f"generators.gpt2={{model: {tiny_models.generator}, max_new_tokens: 40}}",
        *(f"generators.{name}={{model: null, plugin: '{STAND_INS}:Generator'}}" for name in ("t5", "smol")),
        "paraphrase={pairs: 4, rounds: 2}",
    ]
    example("paraphrase", tiny_models.detector, tmp_path, *small)
    assert set(pd.read_csv(tmp_path / "pairings/metrics.csv")["round"]) == {0, 1, 2}
    assert set(json.loads((tmp_path / "groups/metrics.json").read_text())["by"]["round"]) == {"0", "1", "2"}
    assert "AUROC by round" in (tmp_path / "report/report.html").read_text()
