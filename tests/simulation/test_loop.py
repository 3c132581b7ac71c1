import json
from statistics import mean

import pandas as pd
import pytest

from tests.harness import assert_same_results, logged_inputs, logging_to, rayrag


@pytest.fixture(scope="module")
def rows(finished_run):
    return {name: pd.read_parquet(finished_run / name) for name in ("candidates", "answers", "generated")}


def test_an_arm_retrieves_only_what_it_wrote_in_earlier_loops(rows):
    retrieved = rows["candidates"].query("is_llm").merge(rows["generated"], "left", ["arm", "passage_id"])
    assert len(retrieved) > 50
    assert (retrieved.loop_y < retrieved.loop_x).all()


def test_parents_come_from_the_filtered_context(rows):
    contexts = rows["candidates"].query("kept").groupby(["arm", "loop", "question_id"]).passage_id.agg(list)
    for row in rows["generated"].itertuples():
        assert set(row.parents) <= set(contexts[row.arm, row.loop, row.question_id][:3])
        assert len(row.parents) == {"dg": 0, "rag": 3, "dr": 1, "qcr": 1}[row.mode]
    assert set(rows["generated"]["mode"]) == {"dg", "rag", "dr", "qcr"}


def test_arms_with_the_same_context_write_the_same_passages(rows):
    first = rows["generated"].query("loop == 1").groupby("arm").passage_id.agg(list)
    assert first["none"] == first["oracle"]
    last = rows["generated"].query("loop == 3").groupby(["mode", "arm"]).passage_id.agg(list)
    assert last["dg", "none"] == last["dg", "oracle"] and last["rag", "none"] != last["rag", "oracle"]


def test_unusable_text_is_counted_and_not_indexed(rows, finished_run):
    counts = json.loads((finished_run / "loops/none.002.json").read_text())["passages"]
    assert sum(counts.values()) == 8 * 3 > counts["ok"] == len(rows["generated"].query("arm == 'none' and loop == 2"))
    assert rows["generated"].text.str.startswith("We now delve").all()


def test_a_refusal_that_quotes_the_answer_is_wrong(rows):
    refusals = rows["answers"].query("status == 'refusal'")
    assert len(refusals) and not refusals.em.any() and not refusals.em_llm.any()


def test_metrics_follow_from_the_rows(rows, finished_run):
    metrics = pd.read_csv(finished_run / "metrics.csv").query("dataset == 'all'").set_index(["arm", "loop", "metric"])
    candidates = rows["candidates"].query("arm == 'ots' and loop == 3")
    lists = [list(group.itertuples()) for _, group in candidates.groupby("question_id")]
    kept = [[row for row in ranking if row.kept] for ranking in lists]
    answers = rows["answers"].query("arm == 'ots' and loop == 3")
    expected = {
        "acc@5": mean(any(row.has_answer for row in ranking[:5]) for ranking in kept),
        "human@5": mean(mean(not row.is_llm for row in ranking[:5]) for ranking in kept),
        "human@20": mean(mean(not row.is_llm for row in ranking[:20]) for ranking in kept),
        "detector_accuracy": mean(mean((row.llm_score > 0.5) == row.is_llm for row in ranking) for ranking in lists),
        "fpr": mean(not row.kept for ranking in lists for row in ranking if not row.is_llm),
        "recall": mean(not row.kept for ranking in lists for row in ranking if row.is_llm),
        "em": mean(answers.em),
        "em_llm": mean(map(bool, answers.em_llm.dropna())),
    }
    assert {name: metrics.value["ots", 3, name] for name in expected} == pytest.approx(expected)
    assert metrics.value["none", 3, "human@5"] < metrics.value["oracle", 3, "human@5"] == 1
    assert rows["answers"].em_llm.isna().any()


def test_results_are_equal_without_reuse(study, finished_run, tmp_path):
    assert rayrag("run", study, "--out", tmp_path / "run", "reuse=false", *logging_to(tmp_path / "log")) == 0
    assert_same_results(tmp_path / "run", finished_run)
    inputs = logged_inputs(tmp_path / "log")
    assert len(inputs) > 2 * len(set(inputs))


def test_results_are_equal_for_any_shards_and_actors_and_no_input_is_seen_twice(study, finished_run, tmp_path):
    resources = "resources={shards: 3, retrievers: 2, models: {echo: {replicas: 2, batch_size: 5}, ots: {replicas: 2}}}"
    assert rayrag("run", study, "--out", tmp_path / "run", resources, *logging_to(tmp_path / "log")) == 0
    assert_same_results(tmp_path / "run", finished_run)
    inputs = logged_inputs(tmp_path / "log")
    assert len(inputs) == len(set(inputs)) > 0


def test_emptied_contexts_are_reported_and_only_dg_is_written(study, tmp_path, capsys):
    assert rayrag("run", study, "--out", tmp_path, "arms=ots", "loops=1", "detectors.ots.options.score=1") == 0
    assert "Empty contexts: 8." in capsys.readouterr().out
    assert set(pd.read_parquet(tmp_path / "generated")["mode"]) == {"dg"}
    values = pd.read_csv(tmp_path / "metrics.csv").query("dataset == 'all'").set_index("metric").value
    assert values["acc@5"] == 0 and "human@5" not in values


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("generators.echo.options.unusable=0.9", "replies of echo are usable"),
        ("generators.echo.options.verdict=Hm", "neither yes nor no"),
        ("detectors.ots.options.score=nan", "not a finite number"),
        ("detectors.ots.options.score=high", "ots failed: ValueError"),
    ],
)
def test_a_stage_with_unusable_output_stops_with_the_reason(study, tmp_path, capsys, setting, reason):
    assert rayrag("run", study, "--out", tmp_path, "loops=1", "reranker=null", "num_questions=20", setting) == 1
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "loops").exists()
