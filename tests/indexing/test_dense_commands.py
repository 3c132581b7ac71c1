import json
import re
import shutil

import ir_measures
import numpy as np
import pandas as pd
import pytest

from rayrag.config.loading import load_config
from tests.harness import STAND_INS, logged_inputs, rayrag
from tests.stand_ins import Encoder

QUESTIONS = load_config("demo").questions["wiki"]


@pytest.fixture(scope="module")
def dense(wiki_index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    settings = ("retriever.kind=dense", f"retriever.plugin={STAND_INS}:Encoder", f"retriever.options.log={folder}/log")
    index = shutil.copytree(wiki_index, folder / "index")
    assert rayrag("index", index, "--out", index, *settings) == 0
    return index, settings, folder / "log"


def test_embedding_resumes_with_the_missing_shard(dense):
    index, settings, log = dense
    [folder] = (index / "dense").iterdir()
    lost = (folder / "00001.npy").read_bytes()
    (folder / "00001.npy").unlink()
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"finished": False}))
    log.unlink()

    assert rayrag("index", index, "--out", index, *settings) == 0

    assert (folder / "00001.npy").read_bytes() == lost
    assert len(logged_inputs(log)) == len(pd.read_parquet(index / "passages/00001.parquet"))


def test_faiss_agrees_with_exact_search_and_ivfpq_reports_its_recall(dense, tmp_path, capsys):
    index, settings, _ = dense

    def search(*more):
        status = rayrag("search", index, QUESTIONS, "--out", tmp_path / "run", *settings, "candidates=5", *more)
        return status or (tmp_path / "run").read_text()

    exact = search()
    assert search("retriever.faiss=flat") == exact
    assert search("retriever.faiss=ivfpq") == 2 and "was not indexed for this" in capsys.readouterr().err
    assert rayrag("index", index, "--out", index, *settings, "retriever.faiss=ivfpq") == 0
    assert search("retriever.faiss=ivfpq", "retriever.rescored=2000", "retriever.probes=100") == exact
    assert search("retriever.faiss=ivfpq", "retriever.rescored=1", "retriever.probes=1") != exact
    whole, narrow = map(float, re.findall(r"found ([\d.]+)% of the exact", capsys.readouterr().out))
    assert whole == 100 and 0 < narrow < 60


def test_a_dense_study_ranks_as_brute_force_and_embeds_each_text_once(dense, study, wiki_passages, tmp_path):
    index, settings, log = dense
    log.unlink(missing_ok=True)
    more = (f"corpus={index}", "reranker=null", "resources.retrievers=2", "loops=2")
    assert rayrag("run", study, "--out", tmp_path, *settings, *more) == 0

    embedded = logged_inputs(log)
    assert len(embedded) == len(set(embedded)) < 100
    added = pd.read_parquet(tmp_path / "generated/none.001.parquet")
    texts = {p.id: f"{p.title} {p.text}" for p in wiki_passages} | dict(zip(added.passage_id, added.text, strict=True))
    questions = pd.read_parquet(tmp_path / "questions.parquet")
    passages, queries = (
        np.float16(Encoder().embed(t, False)).astype(float) for t in (texts.values(), questions.question)
    )
    candidates = pd.read_parquet(tmp_path / "candidates/none.002.parquet")
    for question, scores in zip(questions.question_id, np.float32(queries @ passages.T), strict=True):
        expected = [name for _, name in sorted(zip(-scores, texts, strict=True))[:20]]
        assert candidates[candidates.question_id == question].passage_id.tolist() == expected
    assert candidates.is_llm.any()


@pytest.mark.long
def test_real_models_give_a_run_that_ir_measures_reads(ray, public_data, tmp_path):
    beir, model = public_data / "formats/beir", "retriever.model=sentence-transformers/all-MiniLM-L6-v2"
    assert rayrag("index", beir / "corpus.jsonl", "--out", tmp_path / "index", model) == 0
    reranked = ("reranker.model=cross-encoder/ms-marco-MiniLM-L6-v2", "candidates=10")
    judged = pd.read_csv(beir / "qrels/test.tsv", sep="\t", header=0, names=["query_id", "doc_id", "relevance"])
    runs = set()
    for settings in ((), (model,), (model, *reranked)):
        assert rayrag("search", tmp_path / "index", beir / "queries.jsonl", "--out", tmp_path / "run", *settings) == 0
        run = list(ir_measures.read_trec_run(str(tmp_path / "run")))
        assert (ir_measures.nDCG @ 10).calc_aggregate(judged, run) > 0.4
        runs.add(tuple(hit.doc_id for hit in run[:10]))
    assert len(runs) == 3
