from collections import Counter

import pytest

from rayrag.config.schema import Columns
from rayrag.corpus.documents import CORPUS_FORMATS, read_documents
from rayrag.corpus.files import find_files
from rayrag.corpus.labelled import read_labelled
from rayrag.errors import UserError

DATED = """id,text,Date,year,lang
a,one,2021-12-31,2021,en
b,two,2022-01-01 08:00,2022,EN
c,three,,999,de
"""


def documents(source, where=None):
    return list(read_documents(find_files([str(source)], CORPUS_FORMATS), where))


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("date<2022", "a"),
        ("date <= 2021", "a"),
        ("Date>=2022-01", "b"),
        ("year<2022", "ac"),
        ("lang=en AND year!=2021", "b"),
    ],
)
def test_where_picks_rows(tmp_path, where, ids):
    (tmp_path / "a.csv").write_text(DATED)
    assert "".join(document.id for document in documents(tmp_path, where)) == ids


@pytest.mark.parametrize(
    ("where", "cell", "message"),
    [
        ("date<2022", "31/12/2021", "line 2: where= cannot compare"),
        ("date<2022", "20211231", "cannot compare"),
        ("date>=2022", "44259", "cannot compare"),
        ("day<2022", "2021", "column day, which is not among"),
        ("date", "2021", "write conditions"),
    ],
)
def test_where_does_not_guess(tmp_path, where, cell, message):
    (tmp_path / "a.csv").write_text(f"text,date\none,{cell}\n")
    with pytest.raises(UserError, match=message):
        documents(tmp_path, where)


def test_a_folder_of_text_files_is_a_corpus(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("README.md", "deep/a.TXT"):
        (tmp_path / name).write_text(f"\ufeffOf {name}\n")
    assert [(d.id, d.text) for d in documents(tmp_path)] == [
        (name, f"Of {name}") for name in ("README.md", "deep/a.TXT")
    ]
    (tmp_path / "rows.csv").write_text("id,text\n7,row\n")
    assert [document.id for document in documents(tmp_path)] == ["deep/a.TXT", "7"]


@pytest.mark.parametrize(
    ("name", "human", "llm"),
    [
        ("formats/hc3/wiki_csai.jsonl", 1, 1),
        ("imbd/squad_rewrite_Llama-3-8B.raw_data.json.xz", 150, 150),
        ("fast-detect-gpt/data/xsum_gpt-4.raw_data.json.xz", 150, 150),
        ("detectrl/direct_prompt_test.arxiv.json.xz", 252, 126),
        ("conflictqa/conflictQA-strategyQA-gpt4.jsonl.xz", 0, 1033),
        ("hlpc/non-watermarked QQP_BART.csv.xz", 300, 1800),
    ],
)
def test_public_sets_have_their_published_counts(public_data, name, human, llm):
    texts = read_labelled([str(public_data / name)], Columns())
    assert Counter(text.is_llm for text in texts) == Counter({False: human, True: llm})
    assert len({text.id for text in texts}) == len(texts)


def test_another_layout_takes_column_names(tmp_path):
    (tmp_path / "a.csv").write_text("Mine;Theirs\nI wrote;It wrote\n")
    mine, theirs = read_labelled([str(tmp_path / "a.csv")], Columns(human=["Mine"], llm=["theirs"]))
    assert (mine.is_llm, theirs.is_llm, theirs.text, mine.document) == (False, True, "It wrote", theirs.document)


def test_a_label_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("words,label\none,human\ntwo,llm\n")
    with pytest.raises(UserError, match="no text among words, label"):
        read_labelled([str(tmp_path / "a.csv")], Columns())
