import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch
from transformers import pipeline

from rayrag.config.loading import load_config
from rayrag.config.schema import DetectorConfig, TrainingConfig
from rayrag.corpus.questions import sample_questions
from rayrag.detection.detectors import load_scorer, pin_detector
from rayrag.detection.form_baseline import cross_validated_form_scores
from rayrag.metrics.detection import ranking_metrics
from rayrag.report.runs.detection import training_data
from rayrag.storage.location import Location
from rayrag.training.examples import read_examples
from rayrag.training.recipe import Recipe
from rayrag.training.synthesis import is_near_copy
from tests.harness import STAND_INS, rayrag, wait_until

SYNTHESIS = (
    "synthesis={num_questions: 200, calibration_passages: 100}",
    "generators.echo.options.unusable=0",
)


@pytest.fixture(scope="module")
def data(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    assert rayrag("synthesize", study, "--out", folder, *SYNTHESIS) == 0
    return folder


@pytest.fixture(scope="module")
def examples(data):
    return read_examples(str(data), load_config(None))


def train(data, folder, tiny_models, *settings):
    recipe = "{target_fpr: 0.05, epochs: 3, batch_size: 15, learning_rate: 0.003, dtype: float32, ngram_weight: 0}"
    return rayrag(
        "train",
        data,
        "--out",
        folder,
        f"training={recipe}",
        f"training.base={tiny_models.encoder}",
        *settings,
    )


@pytest.fixture(scope="module")
def detector(data, tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    assert train(data, folder, tiny_models) == 0
    return folder


def test_rad_is_round_2_of_a_growing_corpus_in_equal_shares(data, examples):
    first, second = (pd.read_parquet(data / f"rounds/{number}.parquet") for number in (1, 2))
    assert Counter(example.mode for example in examples if example.is_llm) == dict.fromkeys(
        ["dg", "rag", "dr", "qcr"], 50
    )
    assert {example.passage_id for example in examples if example.is_llm} == set(second.passage_id)
    assert set(second.parents.explode()) & set(first.passage_id)


def test_the_report_counts_the_training_data(data, examples, tmp_path):
    shutil.copytree(data, tmp_path / "data/rad")
    run = SimpleNamespace(folder=Location.of(tmp_path), loops={"a": 1}, config={"detectors": {"a": {"data": "rad-2"}}})
    counted = training_data(run).values.set_index("kind")
    trained = [example for example in examples if example.split == "train"]
    words = [len(example.text.split()) for example in trained if example.mode == "qcr"]
    assert [counted.texts["QCR"], counted.mean_words["QCR"]] == pytest.approx([len(words), sum(words) / len(words)])
    assert counted.texts.sum() == len(trained)


def test_mixed_data_has_both_rounds_and_every_generator_and_temperature(study, tmp_path):
    second = f"generators.other.plugin={STAND_INS}:Generator"
    assert rayrag("synthesize", study, "--out", tmp_path, "synthesis={data: mixed, num_questions: 100}", second) == 0
    rows = pd.read_parquet(tmp_path / "examples.parquet")
    assert rows[rows.label == "llm"].groupby(["round", "generator", "temperature"]).ngroups == 2 * 2 * 3
    assert set(rows[rows.split == "train"].question) & set(rows[rows.split != "train"].question) == {""}


def test_ft_is_direct_generation_only(study, tmp_path):
    assert rayrag("synthesize", study, "--out", tmp_path, "synthesis={data: ft, num_questions: 20}") == 0
    assert set(pd.read_parquet(tmp_path / "examples.parquet").query("label == 'llm'")["mode"]) == {"dg"}


def test_no_document_or_question_is_on_both_sides_and_none_is_evaluated(study, examples):
    for field in ("document", "question"):
        trained = {getattr(example, field) for example in examples if example.split == "train"}
        held_out = {getattr(example, field) for example in examples if example.split != "train"}
        assert held_out and not (trained & held_out) - {""}
    config = load_config(str(study))
    evaluated, unsampled = sample_questions(config.questions, config.num_questions, config.question_seed)
    asked = {example.question for example in examples}
    assert not asked & {question.text for question in evaluated} and asked > {question.text for question in unsampled}


@pytest.mark.parametrize(("recipe", "low", "high"), [("plain", 0.95, 1), ("guarded", 0.35, 0.65)])
def test_the_guarded_recipe_takes_form_out_of_the_signal(examples, recipe, low, high):
    chosen = Recipe(TrainingConfig(recipe=recipe, target_fpr=None), seed=0)
    seen = [example for _, batch in chosen.batches(chosen.splits(examples)) for example in batch]
    texts, is_llm = [example.text for example in seen], [example.is_llm for example in seen]
    assert low <= ranking_metrics(is_llm, cross_validated_form_scores(texts, is_llm))["auroc"] <= high


def test_a_near_copy_is_no_positive(examples):
    original = "one two three four five six seven eight nine ten"
    assert is_near_copy(original.replace("ten", "more"), original)
    assert not is_near_copy(" ".join(reversed(original.split())), original)
    copied = [example._replace(near_copy=example.mode == "dr") for example in examples]
    positives = Recipe(TrainingConfig(target_fpr=None), 0).splits(copied).positives
    assert {example.mode for example in positives} == {"dg", "rag", "qcr"}


def test_a_trained_detector_learns_and_plain_transformers_loads_it(detector, examples):
    record = json.loads((detector / "detector.json").read_text())
    assert record["evaluation"]["auroc"] > 0.9
    pinned = pin_detector("d", DetectorConfig(model=str(detector), dtype="float32"))
    human = [example.text for example in examples if (example.split, example.role) == ("calibration", "sampled")]
    decisions = pinned.policy.decide(load_scorer(pinned.model.config), human, [""] * len(human))
    plain = pipeline("text-classification", str(detector), top_k=None)([pinned.policy.view.of(human[0])])[0]
    assert decisions[0].llm_score == pytest.approx({p["label"]: p["score"] for p in plain}["llm"], abs=1e-5)
    assert sum(decision.llm_score > record["threshold"] * 1.05 for decision in decisions) <= 0.05 * len(human)
    assert not any(human[0][:40].encode() in file.read_bytes() for file in detector.iterdir())


@pytest.mark.long
def test_two_workers_reach_the_losses_of_one(data, detector, tiny_models, tmp_path):
    assert train(data, tmp_path, tiny_models, "resources.train_workers=2") == 0
    one, two = (json.loads((folder / "detector.json").read_text())["losses"] for folder in (detector, tmp_path))
    assert two == pytest.approx(one, abs=2e-3)


@pytest.mark.long
def test_training_resumes_from_its_last_checkpoint(data, detector, tiny_models, tmp_path):
    """The checkpoint is marked, so the losses show whether the new worker went on from it or began again."""

    def kill_the_worker():
        wait_until(lambda: any("checkpoint_2" in file.read_text() for file in tmp_path.glob("training/*/*.json")))
        [worker] = [p for p in psutil.Process().children(recursive=True) if p.name().startswith("ray::RayTrainW")]
        worker.kill()
        for file in tmp_path.glob("training/*/*/state.pt"):
            with suppress(OSError, RuntimeError):  # one that the kill cut short, or that Ray is deleting
                state = torch.load(file)
                state["losses"][0] = -1.0
                torch.save(state, file)

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_the_worker)
        assert train(data, tmp_path, tiny_models, "resources.checkpoint_seconds=0.3") == 0
        killing.result()
    undisturbed, resumed = (json.loads((f / "detector.json").read_text())["losses"] for f in (detector, tmp_path))
    assert resumed == pytest.approx([-1.0, *undisturbed[1:]], abs=1e-4)


@pytest.mark.long
def test_the_papers_recipe_takes_the_question_and_decides_at_one_half(examples, tiny_models, tmp_path, ray):
    rows = [(e.text, int(e.is_llm), e.question) for e in examples if e.is_llm or e.role == "paired"]
    pd.DataFrame(rows, columns=["Text", "Label", "Question"]).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    paper = "training={recipe: plain, use_question: true, target_fpr: null, epochs: 1}"
    assert train(tmp_path / "rows.csv", tmp_path / "out", tiny_models, paper) == 0
    policy = pin_detector("d", DetectorConfig(model=str(tmp_path / "out"))).policy
    assert (policy.threshold, policy.use_question, policy.view) == (0.5, True, None)


def test_too_little_human_text_for_the_rate_is_refused_before_training(data, tiny_models, tmp_path, capsys):
    assert train(data, tmp_path / "out", tiny_models, "training.target_fpr=0.001") == 2
    assert "needs 999" in capsys.readouterr().err
