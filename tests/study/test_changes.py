import json
import shutil

import pytest

from tests.harness import assert_same_results, logged_inputs, logging_to, rayrag


def test_loops_and_arms_are_added_without_redoing_work(study, finished_run, tmp_path):
    command = ("run", study, "--out", tmp_path / "run", *logging_to(tmp_path / "log"))
    assert rayrag(*command, "loops=2", "arms=none,ots") == 0
    assert rayrag(*command, "resources.shards=2") == 0
    assert rayrag(*command, "loops=1", "arms=none") == 0

    assert_same_results(tmp_path / "run", finished_run)
    inputs = logged_inputs(tmp_path / "log")
    assert len(inputs) == len(set(inputs))


def test_the_stored_config_repeats_the_run_from_borrowed_work(finished_run, tmp_path):
    assert rayrag("run", finished_run / "config.yaml", "--out", tmp_path, f"reuse_from={finished_run}") == 0
    assert_same_results(tmp_path, finished_run)
    calls = json.loads((tmp_path / "manifest.json").read_text())["model_calls"]
    assert calls["reranker"]["computed"] == calls["ots"]["computed"] == 0 < calls["ots"]["requested"]


@pytest.mark.parametrize(
    "settings",
    [
        "seed=1",
        "num_questions=9",
        "candidates=21",
        "retriever.k1=1.2",
        "generators.echo.temperature=0.1",
        "generation.modes.dg=3",
        "prompts.dg={question}?",
        "detectors.ots.threshold=0.6",
        "judge.generator=null",
        "reranker=null arms=extra detectors.extra.plugin=tests.stand_ins:Detector",
        "generators.echo.options.verdict=null",
        "context_passages=2 arms=extra detectors.extra.plugin=tests.stand_ins:Detector",
    ],
)
def test_a_change_to_a_finished_result_is_refused_by_its_key(study, finished_run, tmp_path, capsys, settings):
    run = shutil.copytree(finished_run, tmp_path / "run")
    assert rayrag("run", study, "--out", run, *settings.split()) == 2
    assert f"rayrag: {settings.partition('=')[0]} was" in capsys.readouterr().err
    assert (run / "config.yaml").read_text() == (finished_run / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("corpus={}/nothing.tsv", "nothing.tsv: no such file"),
        ("corpus={}/empty.tsv", "the corpus is empty"),
        ("questions={}/open.jsonl", "line 2: the question has no answers"),
        ("generators.more.model={}/nowhere", "is not a model folder"),
        ("reranker.plugin=tests.stand_ins:Missing", "cannot import"),
        ("reuse_from={}", "is not a run"),
        ("--outt", "unrecognized"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(study, tmp_path, capsys, setting, message):
    (tmp_path / "empty.tsv").write_text("id\ttext\n1\t \n")
    (tmp_path / "open.jsonl").write_text('{"question":"a","answer":"b"}\n{"question":"c","answer":[""]}\n')
    assert rayrag("run", study, "--out", tmp_path / "run", setting.format(tmp_path)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
