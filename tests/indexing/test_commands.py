import json
import shutil

import pandas as pd
import pytest

from rayrag.retrieval.index import Index
from rayrag.storage.location import Location
from tests.harness import STAND_INS, assert_same_results, rayrag


def corpus(folder, *rows):
    (folder / "corpus.jsonl").write_text("".join(json.dumps({"id": i, "text": text}) + "\n" for i, text in rows))
    return folder / "corpus.jsonl"


def test_a_run_ranks_each_input_document_once(ray, tmp_path, capsys):
    source = corpus(tmp_path, ("007", "cats purr " * 500), ("a b", "cats sleep all day"), ("c", "dogs"), ("d", ""))
    (tmp_path / "q.csv").write_text("id,question,answer\nq1,cats,sleep\nq2,zebras,stripes\n")

    assert rayrag("index", source, "--out", tmp_path / "index", "resources.shard_documents=1") == 0
    assert rayrag("search", tmp_path / "index", tmp_path / "q.csv", "--out", tmp_path / "run", "candidates=5") == 0

    lines = [line.split() for line in (tmp_path / "run").read_text().splitlines()]
    assert [line[:4] for line in lines] == [["q1", "Q0", "007", "1"], ["q1", "Q0", "a%20b", "2"]]
    assert "Acc@5: 50.0%" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["short", "long " * 500])
def test_a_repeated_id_is_refused_across_shards(ray, tmp_path, capsys, text):
    source = corpus(tmp_path, ("x", "one"), ("y", "two"), ("x", text))
    assert rayrag("index", source, "--out", tmp_path / "index", "resources.shard_documents=2") == 2
    assert "the id x more than once" in capsys.readouterr().err


def test_a_late_faulty_row_is_named_and_the_mended_file_is_indexed(ray, tmp_path, capsys):
    source = corpus(tmp_path, ("1", "one"), ("2", "two"), ("3", ["three"]))
    command = ("index", source, "--out", tmp_path / "index", "resources.shard_documents=1")
    assert rayrag(*command) == 2
    assert "line 3: text must be text" in capsys.readouterr().err

    corpus(tmp_path, ("1", "one"))
    assert rayrag(*command) == 0
    assert "1 passages are indexed" in capsys.readouterr().out
    assert rayrag(*command, "index.stemming=false") == 2
    assert "index.stemming" in capsys.readouterr().err


def test_the_sample_of_human_text_does_not_depend_on_the_shards(ray, tmp_path):
    source = corpus(tmp_path, *((number, f"text {number} \ud83d") for number in range(30)))
    samples = []
    for size in (7, 100):  # the first index lies inside the folder that the second is made from
        assert rayrag("index", source.parent, "--out", tmp_path / str(size), f"resources.shard_documents={size}") == 0
        samples.append(Index(Location.of(tmp_path / str(size))).sample(10, seed=1))
    assert samples[0] == samples[1] and len(set(samples[0])) == 10


def test_another_analyser_or_a_shard_of_another_index_is_refused(wiki_index, tmp_path, capsys):
    index = shutil.copytree(wiki_index, tmp_path / "index")
    (tmp_path / "q.csv").write_text("question\ncats\n")

    def refusal(*settings):
        assert rayrag("search", index, tmp_path / "q.csv", "--out", tmp_path / "run", *settings)
        return capsys.readouterr().err

    assert "was built with index.stemming=True" in refusal("index.stemming=false")
    shutil.copytree(index / "bm25/00000", index / "bm25/00001", dirs_exist_ok=True)
    assert "it is of another index" in refusal()
    (index / "bm25/00000/rows.npy").write_bytes(b"\x93NUMPY")
    assert "damaged" in refusal()
    (index / "manifest.json").write_text((index / "manifest.json").read_text().replace('"dog"', '"dogs"'))
    assert "another release of the analyser" in refusal()


def test_shards_on_several_actors_change_no_result(study, finished_run, tmp_path):
    assert rayrag("run", study, "--out", tmp_path, "resources.retrievers=2") == 0
    assert_same_results(tmp_path, finished_run)


def test_a_retriever_of_ones_own_runs_the_loop(study, tmp_path):
    settings = ("corpus=null", f"retriever.plugin={STAND_INS}:Retriever", "arms=none", "loops=2")
    assert rayrag("run", study, "--out", tmp_path, *settings) == 0
    first, second = (pd.read_parquet(tmp_path / f"candidates/none.00{loop}.parquet") for loop in (1, 2))
    assert set(first.passage_id) == {"a", "b"} and second.is_llm.any()
