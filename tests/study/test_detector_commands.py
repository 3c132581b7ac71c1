import json
import shutil

import pandas as pd
import pytest
from sklearn.metrics import auc, roc_auc_score

from rayrag.detection.card import summary
from tests.harness import STAND_INS, rayrag
from tests.stand_ins import Detector

PLUGIN = f"{STAND_INS}:Detector"


def read(folder, name):
    return json.loads((folder / name).read_text())


@pytest.fixture(scope="module")
def fitted(ray, wiki_passages, tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    (folder / "documents").mkdir()
    for number, passage in enumerate(wiki_passages[:2400:4]):
        (folder / f"documents/{number}.txt").write_text(passage.text)
    (folder / "more.csv").write_text("text,label\n" + "".join(f"{'delve into it ' * n},llm\n" for n in range(9, 19)))
    settings = [
        f"generators={{smol: null, a: {{plugin: '{STAND_INS}:Generator'}}, b: {{plugin: '{STAND_INS}:Generator'}}}}",
        f"training={{base: {tiny_models.encoder}, top_layers: null, learning_rate: 0.003, target_fpr: 0.05}}",
        "training.loss=mpu",
        "synthesis={num_questions: 100, calibration_passages: 100}",
        f"labelled={folder / 'more.csv'}",
    ]
    command = ("fit", folder / "documents", "--out", folder / "detector", "preset=cpu", *settings)
    assert rayrag(*command) == 0
    assert rayrag(*command) == 0
    return folder / "detector"


def test_fit_makes_a_calibrated_detector_with_a_card_and_no_corpus_text(fitted):
    record = read(fitted, "detector.json")
    assert record["target_fpr"] == 0.05 and len(record["calibration"]["bands"]) == 4
    assert record["evaluation"]["auroc"] > 0.9 and record["evaluation"]["fpr"] < 0.15
    card = (fitted / "README.md").read_text()
    assert "With so few" not in card and "Calibrate on 500 or more" in summary(record | {"target_fpr": 0.01})
    assert "taken as human" in card and "mode=qcr" in card and "further labelled texts: 10" in card
    words = [file.read_bytes()[20:60] for file in (fitted.parent / "documents").iterdir()]
    stored = b"".join(file.read_bytes() for file in fitted.iterdir())
    assert not any(some in stored for some in words[::10])


def test_fit_without_a_gpu_names_the_cpu_preset(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert rayrag("fit", tmp_path, "--out", tmp_path / "out") == 2
    assert "preset=cpu" in capsys.readouterr().err


@pytest.mark.long
def test_calibrating_again_leaves_out_used_text_and_gives_a_folder_that_stands_alone(
    fitted, wiki_index, tmp_path, capsys
):
    given = shutil.copytree(fitted, tmp_path / "given")
    assert (
        rayrag(
            "calibrate", fitted.parent / "documents", "--detector", given, "--fpr", "0.002", "--out", tmp_path / "no"
        )
        == 2
    )
    assert "that the detector was made from do not count" in capsys.readouterr().err

    command = ("calibrate", wiki_index, "--detector", given, "--fpr", "0.2", "calibration.max_texts=100")
    assert rayrag(*command, "--out", tmp_path / "loose") == 0
    shutil.rmtree(given)
    (tmp_path / "rows.jsonl").write_text(
        f'{{"text": "{"we now delve into " * 9}", "label": 1}}\n{{"text": "short", "label": 0}}'
    )
    assert rayrag("evaluate", tmp_path / "rows.jsonl", "--detector", tmp_path / "loose", "--out", tmp_path / "e") == 0
    assert pd.read_parquet(tmp_path / "e/scores").verdict.tolist() == ["llm", "abstain"]
    assert read(tmp_path / "e", "metrics.json")["abstained"] == 0.5
    assert "calibrated for 20% FPR" in capsys.readouterr().out


def test_a_run_is_evaluated_by_mode_and_loop(finished_run, wiki_passages, tmp_path, capsys):
    assert rayrag("evaluate", finished_run, "--detector", PLUGIN, "--out", tmp_path) == 0

    assert "never calibrated" in capsys.readouterr().out
    generated = pd.read_parquet(finished_run / "generated").drop_duplicates("passage_id")
    retrieved = set(pd.read_parquet(finished_run / "candidates").passage_id)
    human = Detector().score(sorted({passage.text for passage in wiki_passages if passage.id in retrieved}))
    metrics = read(tmp_path, "metrics.json")
    assert metrics["fpr"] == pytest.approx(sum(score > 0.5 for score in human) / len(human))
    for column, value in (("mode", "dr"), ("loop", 2)):
        llm = Detector().score(generated[generated[column] == value].text.tolist())
        group = metrics["by"][column][str(value)]
        assert group["auroc"] == pytest.approx(roc_auc_score([0] * len(human) + [1] * len(llm), human + llm))
        low, high = group["intervals"]["auroc"]
        assert low < group["auroc"] < high
    assert rayrag("evaluate", finished_run, "--detector", PLUGIN, "--out", tmp_path, "by=colour") == 2
    assert rayrag("report", tmp_path) == 0
    curve, table = (pd.read_csv(tmp_path / f"report/{name}.csv") for name in ("figures/roc", "tables/figures"))
    assert auc(curve.fpr, curve.tpr) == pytest.approx(metrics["auroc"]) == table.set_index("texts").auroc["all"]


@pytest.mark.long
def test_a_calibrated_function_is_an_arm_until_it_changes_and_so_is_a_zero_shot_detector(
    study, wiki_index, tiny_models, tmp_path, capsys
):
    (tmp_path / "mine.py").write_text(
        "def score(texts):\n    return [len(t) / 1e4 + 5 * ('delve' in t) for t in texts]\n"
    )
    calibration = ("--detector", f"{tmp_path}/mine.py:score", "--fpr", "0.05", "calibration.max_texts=200")
    assert rayrag("calibrate", wiki_index, *calibration, "--out", tmp_path / "mine") == 0
    zero_shot = f"detectors.zero={{model: {tiny_models.generator}, kind: fast-detectgpt}}"
    command = [
        "run",
        study,
        "--out",
        tmp_path / "run",
        "loops=2",
        "arms=mine,zero",
        zero_shot,
        f"detectors.mine.model={tmp_path}/mine",
    ]
    assert rayrag(*command) == 2 and "zero was never calibrated" in capsys.readouterr().err

    # Random weights can tell only their own text, so they also write the training data.
    command += ["detectors.zero.data=ft", "training={recipe: plain, target_fpr: null}", "synthesis.num_questions=30"]
    command += [
        f"generators.llama={{model: {tiny_models.generator}, max_new_tokens: 30, temperature: 0.3, in_loop: false}}"
    ]
    assert rayrag(*command, "synthesis.generator=llama") == 0

    metrics = (
        pd.read_csv(tmp_path / "run/metrics.csv").query("dataset == 'all' and loop == 2").set_index(["arm", "metric"])
    )
    assert metrics.value["mine", "recall"] == 1 and metrics.value["mine", "fpr"] < 0.15
    record = read(tmp_path / "run/detectors/zero", "detector.json")
    assert record["threshold"] == 0.5 and record["gaussians"]["llm_mean"] > record["gaussians"]["human_mean"]
    (tmp_path / "mine.py").write_text("def score(texts):\n    return [0] * len(texts)\n")
    assert rayrag(*command) == 2 and "has changed since" in capsys.readouterr().err
