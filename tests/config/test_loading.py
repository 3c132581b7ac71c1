import pytest

from rayrag.config.loading import load_config, training_of
from rayrag.errors import UserError


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("lops=3", "lops is not a setting. Did you mean loops"),
        (
            "generators.smol.temprature=1",
            "generators.smol.temprature is not a setting. Did you mean temperature",
        ),
        ("detectors.rad.training.epoch=2", "detectors.rad.training.epoch is not a setting"),
        ("loops=many", "loops: .*many"),
        ("loops=0", "loops must be above 0"),
        ("training=3", "training"),
        ("training.target_fpr=1", "between 0 and 1"),
        ("arms=none,radd", "'radd' is not"),
        ("judge.generator=gpt", "judge.generator must be one of smol"),
        ("generation.modes={qr: 1}", "dg, rag, dr, qcr"),
        ("prompts.dg=Write something", "prompts.dg must use {question}"),
        ("detectors.rad.threshold=0.9", "is for ready detectors"),
        ("answer_loops=9", "answer_loops"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(UserError, match=message):
        load_config("demo", [setting])


def test_a_file_extends_a_preset_and_settings_win(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: demo\nloops: 7\nseed: 3\ntraining:\n  epochs: 5\n")
    config = load_config(str(tmp_path / "mine.yaml"), ["loops=8", "detectors.ft.training.epochs=1"])
    assert (config.loops, config.seed, config.training.top_layers) == (8, 3, 6)
    assert (training_of(config, "rad").epochs, training_of(config, "ft").epochs) == (5, 1)


def test_questions_and_modes_replace_those_of_the_preset():
    config = load_config("demo", ["questions=data/nq.test.jsonl", "generation.modes={dr: 1}"])
    assert config.questions == {"nq": "data/nq.test.jsonl"}
    assert config.generation.modes == {"dg": 0, "rag": 0, "dr": 1, "qcr": 0}


def test_one_modes_weight_changes_alone():
    assert load_config("demo", ["generation.modes.dg=2"]).generation.modes == {
        "dg": 2,
        "rag": 1,
        "dr": 1,
        "qcr": 1,
    }


def test_a_new_model_drops_what_was_said_of_the_old_one(tmp_path):
    (tmp_path / "a.yaml").write_text("detectors: {ots: {llm_label: 0, revision: abc, model: old}}")
    assert load_config(str(tmp_path / "a.yaml")).detectors["ots"].llm_label == 0
    new = load_config(str(tmp_path / "a.yaml"), ["detectors.ots.revision=def", "detectors.ots.model=new"]).detectors[
        "ots"
    ]
    assert (new.llm_label, new.revision) == (None, "def")


def test_named_questions_replace_those_of_the_preset():
    assert list(load_config("demo", ["questions.a=a.csv", "questions.b=b.csv"]).questions) == ["a", "b"]


def test_a_prompt_may_hold_a_colon():
    assert load_config("demo", ["prompts.dg=Question: {question}"]).prompts.dg == "Question: {question}"
