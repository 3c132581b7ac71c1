import json
import shutil

import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from rayrag.config.loading import load_config
from tests.harness import STAND_INS, rayrag
from tests.stand_ins import Detector

KEY = "73910462"
STAND_IN = f"{STAND_INS}:Detector"


@pytest.fixture(scope="module", autouse=True)
def key(ray):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYRAG_WATERMARK_KEY", KEY)
        yield


@pytest.fixture(scope="module")
def built(key, tiny_models, wiki_passages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paraphrases")
    lines = (json.dumps({"document": p.text, "summary": p.text[-120:]}) for p in wiki_passages[:4000:100])
    (folder / "pairs.jsonl").write_text("\n".join(lines))
    settings = {
        "generators": {
            "llama": {"model": tiny_models.generator, "max_new_tokens": 60, "watermark": {"delta": 12}},
            "t5": {"model": tiny_models.seq2seq, "max_new_tokens": 24, "in_loop": False},
        },
        "paraphrasers": {"dipper": {"generator": "t5", "kind": "dipper"}},
        "paraphrase": {
            "sources": {"wiki": str(folder / "pairs.jsonl")},
            "pairs": 12,
            "rounds": 2,
            "summarizer": {"generator": "t5", "kind": "seq2seq"},
        },
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    assert rayrag("paraphrase", "build", folder / "config.yaml", "--out", folder / "built") == 0
    return folder / "built"


def test_the_presets_load():
    assert load_config("paraphrase-paper").paraphrasers.keys() == {"dipper", "bart"}
    assert len(load_config("paraphrase-paper", ["paraphrase.sources.pit=mine.csv"]).paraphrase.sources) == 4
    mine = load_config("paraphrase-demo", ["paraphrase.sources.mine=a.tsv", "paraphrase.sources.mine.max_tokens=99"])
    assert [(name, s.file, s.max_tokens) for name, s in mine.paraphrase.sources.items()] == [("mine", "a.tsv", 99)]
    assert load_config("demo-attack").detectors["chain"].watermark[0].tokenizer.endswith("135M-Instruct")


def test_a_data_set_has_every_kind_of_text_and_no_key(built, capsys):
    texts = pd.read_parquet(built / "texts.parquet")
    assert texts.kind.value_counts().to_dict() == {"pp": 48, "doc": 24, "summary": 24, "hdoc": 12, "hpp": 12}
    assert texts.similarity.notna().eq(texts.kind.isin(["hpp", "summary", "pp"])).all()
    human = texts[texts.kind == "hdoc"].set_index("item")
    for row in texts[texts.kind == "doc"].itertuples():
        shared = row.prompt_words - 1
        assert row.text.split()[:shared] == human.text[row.item].split()[:shared] and row.words <= human.words[row.item]
    assert not any(KEY.encode() in file.read_bytes() for file in built.rglob("*") if file.is_file())
    assert rayrag("paraphrase", "build", built.parent / "config.yaml", "--out", built, "paraphrase.rounds=3") == 2
    assert "paraphrase.rounds was 2" in capsys.readouterr().err


def test_the_watermark_is_found_only_where_it_was_written(built, tmp_path):
    assert rayrag("paraphrase", "evaluate", built, "--detector", "watermark", "--out", tmp_path) == 0
    metrics = pd.read_csv(tmp_path / "metrics.csv").set_index(["watermarked", "round", "pairing"])
    assert len(metrics) == 2 * (2 + 2 * 3)
    assert metrics.auroc[True, 0, "hdoc_doc"] > 0.95 > metrics.auroc[False, 0, "hdoc_doc"]
    assert metrics.recall[False, 0, "hdoc_doc"] == metrics.recall[True, 2, "hdoc_pp"] == 0
    assert "wiki, llama, dipper, marked" in (tmp_path / "roc.svg").read_text()

    out = tmp_path / "both"
    assert rayrag("report", built, tmp_path, "--out", out) == 0
    texts = pd.read_parquet(built / "texts.parquet")
    similarities = pd.read_csv(out / "report/figures/similarity-1.csv").set_index("round").similarity
    assert similarities[2] == pytest.approx(texts[texts["round"] == 2].similarity.mean())
    examples = pd.read_csv(out / "report/tables/examples-1.csv")
    assert examples.Text.tolist()[-2:] == ["dipper, round 1", "dipper, round 2"] and len(examples) == 6
    before, after = metrics.auroc[True, 0, "hdoc_doc"], metrics.auroc[True, 2, "hdoc_pp"]
    assert (
        f"watermarked: the mean AUROC is {before:.3f} before paraphrasing, and {after:.3f}"
        in (out / "report.html").read_text()
    )


@pytest.mark.long
def test_training_compares_two_detectors_on_documents_that_neither_saw(built, tiny_models, tmp_path):
    settings = f"training.base={tiny_models.encoder}", "where=watermarked=false"
    assert rayrag("paraphrase", "train", built, "--out", tmp_path, *settings) == 0
    used = [set(pd.read_parquet(f / "used_texts.parquet").hash) for f in sorted((tmp_path / "detectors").iterdir())]
    figures = pd.read_csv(tmp_path / "metrics.csv")
    assert len(used) == 2 and used[0] != used[1] and 0 < figures.n.max() < 4 * 12
    assert (figures.with_hpp - figures.without_hpp).tolist() == pytest.approx(figures.difference.tolist())


def test_the_published_files_are_read_as_they_are(public_data, tmp_path, capsys):
    name = "non-watermarked MRPC_DIPPER.csv.xz"
    shutil.copy(public_data / "hlpc" / name, tmp_path)
    assert rayrag("paraphrase", "evaluate", tmp_path, "--detector", STAND_IN, "--out", tmp_path / "out") == 0
    published = pd.read_csv(tmp_path / name)

    def auroc(human, llm):
        texts = published[[*human, *llm]].to_numpy().T.ravel()
        return roc_auc_score([False] * 150 * len(human) + [True] * 150 * len(llm), Detector().score(texts))

    metrics = pd.read_csv(tmp_path / "out/metrics.csv").set_index(["generator", "round", "pairing"])
    assert metrics.auroc["opt", 3, "hpp_pp"] == pytest.approx(auroc(["originalSentence2"], ["opt_p_text_3"]))
    full = [auroc(published.columns[:2], [f"{model}_text", f"{model}_p_text_5"]) for model in ("gpt", "opt")]
    table = pd.read_csv(tmp_path / "out/table3.csv").set_index("data")
    assert table.auroc_low["f_pp5"] < table.auroc["f_pp5"] == pytest.approx(sum(full) / 2)

    assert rayrag("paraphrase", "evaluate", tmp_path, "--detector", "watermark", "--out", tmp_path / "other") == 2
    assert "without their watermark's key" in capsys.readouterr().err


@pytest.mark.long
def test_in_the_loop_the_chain_flags_what_either_step_does_and_the_attack_removes_the_watermark(
    study, tiny_models, tmp_path
):
    settings = [
        "loops=3",
        "arms=ots,watermark,chain",
        "answer_loops=[]",
        "generation.modes=dg",
        "generators.echo.in_loop=false",
        f"generators.llama={{model: {tiny_models.generator}, max_new_tokens: 80, watermark: {{delta: 12}}}}",
        f"detectors.chain={{plugin: '{STAND_IN}', watermark: true}}",
        "paraphrasers.echo.kind=chat",
        "attack={paraphraser: echo, share: 0.4, rounds: 2}",
        f"retriever.plugin={STAND_INS}:Retriever",
        "candidates=200",
    ]
    assert rayrag("run", study, "--out", tmp_path, *settings) == 0
    generated = pd.read_parquet(tmp_path / "generated").drop_duplicates("passage_id").set_index("passage_id")
    last = pd.read_parquet(tmp_path / "candidates").query("loop == 3 and is_llm").drop_duplicates(["arm", "passage_id"])
    flagged = last.pivot(index="passage_id", columns="arm", values="verdict") == "llm"
    is_attacked = generated.paraphrase_rounds[flagged.index] > 0

    assert 0.2 < is_attacked.mean() < 0.6 and generated.paraphrase_rounds.max() == 2
    assert flagged.watermark[~is_attacked].mean() > 0.8 > 0.3 > flagged.watermark[is_attacked].mean()
    assert flagged.chain.equals(flagged.watermark | flagged.ots)
    assert KEY not in (tmp_path / "config.yaml").read_text() + (tmp_path / "manifest.json").read_text()
