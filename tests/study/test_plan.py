import gzip
import hashlib
import os
import sys

import pytest

from rayrag.config.loading import load_config, training_of
from rayrag.errors import UserError
from rayrag.models import checkpoint
from rayrag.models.size import estimate_size
from rayrag.runtime.hardware import Node
from rayrag.storage.location import Location
from rayrag.study.plan import make_plan
from tests.harness import rayrag, start_rayrag
from tests.mock_server import mock_server


@pytest.fixture
def no_hub(monkeypatch, tmp_path):
    def refuse(key, model, revision):
        raise UserError(f"{key}: {model} was not found")

    monkeypatch.setattr(checkpoint, "_hub_config", refuse)
    monkeypatch.setenv("RAYRAG_CACHE", str(tmp_path))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def test_the_paper_preset_is_faithful():
    config = load_config("paper")
    assert (config.loops, config.candidates, config.context_passages, config.answer_loops) == (10, 100, 5, None)
    assert (config.num_questions, list(config.questions)) == (200, ["nq", "webq", "triviaqa", "popqa"])
    assert config.arms == ["none", "ots", "ft", "rad"] and config.corpus[0].endswith("psgs_w100.tsv.gz")
    assert (config.retriever.k1, config.retriever.b, config.index.stemming, config.index.stopwords) == (2, 0.75, 0, 0)
    assert config.reranker.model == "BAAI/bge-reranker-large"
    generators = config.loop_generators.values()
    assert {g.model.split("/")[-1] for g in generators} == {
        "Llama-3.1-8B-Instruct",
        "Qwen2.5-14B-Instruct",
        "gpt-4o-mini",
    }
    assert {(g.temperature, g.top_p, g.presence_penalty, g.max_new_tokens) for g in generators} == {(0.7, 1, 0.6, 128)}
    assert config.generators[config.judge.generator].model == "gpt-5-mini"
    writing = config.generation
    assert (writing.passages_per_question, writing.min_words, writing.max_words) == (1, 5, 100)
    assert writing.modes == {"dg": 1, "rag": 1, "dr": 1, "qcr": 1}
    assert (config.synthesis.num_questions, config.synthesis.generator, len(config.train_questions)) == (
        30000,
        "llama",
        3,
    )
    assert config.detectors["ots"].model == "Hello-SimpleAI/chatgpt-qa-detector-roberta"
    for arm in ("ft", "rad"):
        training = training_of(config, arm)
        assert (config.detectors[arm].data, training.base) == (arm, "FacebookAI/roberta-base")
        assert (training.recipe, training.use_question, training.target_fpr) == ("plain", True, None)
        assert (training.epochs, training.batch_size, training.learning_rate, training.top_layers) == (
            1,
            32,
            5e-5,
            None,
        )


def test_the_open_preset_has_the_papers_scale_and_needs_no_key():
    paper, config = load_config("paper"), load_config("paper-open")
    assert {generator.backend for generator in config.generators.values()} == {"vllm"}
    assert (len(config.loop_generators), config.questions, config.training) == (3, paper.questions, paper.training)


def test_the_one_gpu_preset_fits_a_24_gb_card_within_an_hour(no_hub, tmp_path):
    config = load_config("one-gpu", [f"resources.models.{arm}.billions=0.125" for arm in ("ft", "rad")])
    plan = make_plan(config, [Node("n", 8, 64, 1, 24, "bfloat16")], Location.of(tmp_path))
    assert [lane.takes_turns for lane in plan.lanes] == [False]
    assert sum(plan.seconds.values()) < 3600


def test_on_too_small_a_machine_plan_says_what_is_lacking_and_run_refuses(no_hub, tmp_path, capsys):
    assert rayrag("plan", "paper", "resources.gpus=0") == 0
    output = capsys.readouterr().out
    for line in (
        "800 questions over about 21,015,324",
        "llama runs on vLLM",
        "OPENAI_API_KEY",
        "requests to gpt-4o-mini",
    ):
        assert line in output
    assert rayrag("run", "paper", "resources.gpus=0", "--out", tmp_path / "run") == 2
    assert "not enough hardware" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_models_size_is_estimated_from_its_config():
    llama = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
    llama |= {"intermediate_size": 14336, "vocab_size": 128256, "tie_word_embeddings": False}
    assert estimate_size(llama) == (pytest.approx(8.03e9, rel=0.001), 65536)


@pytest.mark.slow
@pytest.mark.long
def test_after_fetch_a_run_asks_no_server_for_anything(study, tiny_models, tmp_path):
    """The mock plays the Hub, with a model and a data set, and a plain web server with the corpus."""
    commit = "a" * 40
    model = {file.name: file.read_bytes() for file in Location.of(tiny_models.reranker).files()}
    files = model | {
        "q.jsonl": b'{"question": "Where is Ulm?", "answer": "Germany"}',
        "corpus.tsv.gz": gzip.compress(b"id\ttext\n1\tUlm is a city in Germany, on the Danube.\n"),
    }

    def respond(request):
        path = request.path.partition("?")[0]
        if "/tree/" in path:
            return (
                200,
                [
                    {"type": "file", "path": n, "size": len(model[n]), "oid": hashlib.sha1(model[n]).hexdigest()}
                    for n in model
                ],
                {},
            )
        if path.startswith("/api/"):
            return 200, {"id": "a/b", "sha": commit, "siblings": [{"rfilename": name} for name in model]}, {}
        name = path.rpartition("/")[2]
        return 200, files[name], {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[name]).hexdigest()}

    with mock_server(respond) as (address, requests):
        environment = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "RAYRAG_CACHE": str(tmp_path)}
        environment.pop("HF_HUB_OFFLINE", None)
        settings = [
            f"corpus={address}/corpus.tsv.gz",
            "questions=hf://datasets/a/c/test/q.jsonl",
            "loops=1",
            "arms=none",
        ]
        settings.append("reranker={plugin: null, model: a/b}")
        for command in (("plan", study, "fetch=true"), ("run", study, "--out", tmp_path / "run")):
            requests.clear()
            process = start_rayrag(*command, *settings, env=environment)
            output = process.communicate(timeout=300)[0]
            assert process.returncode == 0, output
    assert not requests and "Table 1" in output


def test_a_plan_names_a_lucene_index_that_cannot_be_used(study, tmp_path, capsys):
    rayrag("plan", study, "corpus=null", "arms=none", f"retriever.lucene={tmp_path}")
    printed = capsys.readouterr().out
    assert "not the folder of a Lucene index" in printed or "needs pyserini" in printed


def test_a_plan_names_a_missing_package_and_counts_the_likelihoods(study, tiny_models, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    vllm = f"generators.big={{model: {tiny_models.generator}, backend: vllm}}"
    assert (
        rayrag("plan", study, vllm, f"likelihoods.tiny.model={tiny_models.generator}", "likelihoods.b.model=./b") == 0
    )
    printed = capsys.readouterr().out
    assert "generators.big needs vllm: run pip install 'rayrag[vllm]'" in printed
    assert "tiny 288" in printed and "likelihoods.b: ./b is not a model folder" in printed
