import os
import sys
from types import ModuleType

import pandas as pd
import pytest

from rayrag.config.loading import load_config
from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.questions import read_questions
from rayrag.corpus.records import Passage
from rayrag.retrieval.index import Index
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.storage.location import Location
from tests.harness import assert_same_results, rayrag

pytest.importorskip("pyserini")
pytestmark = pytest.mark.skipif("JAVA_HOME" not in os.environ, reason="JAVA_HOME does not name a JDK 21")
QUESTIONS = load_config("demo").questions["wiki"]


@pytest.fixture(scope="module")
def lucene(wiki_passages, tmp_path_factory):
    from tests.lucene_index import build_lucene_index

    stems_like_stop_words = Passage("stems", "Andes, OFs")
    return build_lucene_index(
        [*wiki_passages, stems_like_stop_words], tmp_path_factory.mktemp("lucene") / "index", "-storeRaw"
    )


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_lucene_and_rayrag_rank_alike_with_added_passages_and_the_index_is_untouched(lucene, wiki_index):
    before = contents(lucene)
    queries = [question.text for question in read_questions(QUESTIONS)]
    added = [Passage(f"llm-{n}", f"{query} It is well known.", is_llm=True) for n, query in enumerate(queries)]
    rankings = []
    for spec in (
        RetrieverSpec(RetrieverConfig(lucene=str(lucene)), IndexConfig()),
        RetrieverSpec(RetrieverConfig(), IndexConfig(), Index(Location.of(wiki_index))),
    ):
        retriever = spec.open(spec.local_parts(1))
        deltas = [retriever.delta(part) for part in (added[:50], [], added[50:])]
        rankings.append(retriever.search(queries, 20, deltas).to_pandas())

    both = rankings[0].merge(rankings[1], on=["query", "id", "text", "title", "is_llm"])
    assert len(both) >= 0.99 * max(map(len, rankings)) and both.is_llm.sum() >= len(queries)
    assert ((both.score_x / both.score_y - 1).abs() < 1e-3).mean() > 0.98
    assert contents(lucene) == before


def test_search_takes_a_lucene_folder_and_refuses_another_analyser(lucene, tmp_path, capsys):
    assert rayrag("search", lucene, QUESTIONS, "--out", tmp_path / "run") == 0
    assert "Acc@100: 9" in capsys.readouterr().out
    for setting in ("index.stemming=false", "index.stopwords=false"):
        assert rayrag("search", lucene, QUESTIONS, "--out", tmp_path / "run", setting) == 2
        assert "was not built with" in capsys.readouterr().err


def test_a_prebuilt_index_is_fetched_by_pyserini(lucene, tmp_path, monkeypatch, capsys):
    catalogue, asked = ModuleType("catalogue"), []
    catalogue.TF_INDEX_INFO = {"wikipedia-dpr": {"urls": ["its address"], "md5": ""}}
    catalogue.__getattr__ = lambda name: {} if name.isupper() else object.__getattribute__(catalogue, name)
    monkeypatch.setitem(sys.modules, "pyserini.prebuilt_index_info", catalogue)
    monkeypatch.setattr("pyserini.util.download_and_unpack_archive", lambda url, **_: asked.append(url) or lucene)
    rest = QUESTIONS, "--out", tmp_path / "run", "retriever.kind=pyserini"
    assert rayrag("search", "wikipedia-dpr", *rest) == 0
    assert asked == ["its address"] and (tmp_path / "run").stat().st_size
    assert rayrag("search", "wikipedia-drp", *rest) == 2
    assert "neither a Lucene index" in capsys.readouterr().err


def test_a_mistyped_folder_is_not_looked_up_among_the_prebuilt_indexes(lucene, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyserini.prebuilt_index_info", None)
    assert rayrag("search", f"{lucene}x", QUESTIONS, "--out", tmp_path / "run", "retriever.kind=pyserini") == 2
    assert "is not the folder of a Lucene index" in capsys.readouterr().err


@pytest.mark.long
def test_a_study_on_a_lucene_index_needs_no_corpus_and_resumes(lucene, study, tmp_path):
    settings = ("corpus=null", f"retriever.lucene={lucene}", "arms=none")
    for out, loops in (("whole", 2), ("resumed", 1), ("resumed", 2)):
        assert rayrag("run", study, "--out", tmp_path / out, *settings, f"loops={loops}") == 0
    assert_same_results(tmp_path / "whole", tmp_path / "resumed")
    assert pd.read_parquet(tmp_path / "whole/candidates").groupby("loop").is_llm.any().tolist() == [False, True]
