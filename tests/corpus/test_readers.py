import bz2
import gzip
import lzma

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayrag.config.loading import load_config
from rayrag.config.schema import Columns, IndexConfig
from rayrag.corpus.chunking import cut, cut_table
from rayrag.corpus.documents import find_corpus_files, read_documents
from rayrag.corpus.mediawiki import prose
from rayrag.corpus.questions import read_questions, sample_questions
from rayrag.corpus.records import DOCUMENTS as DOCUMENTS_SCHEMA
from rayrag.corpus.records import Document, passages_of, table_of
from rayrag.errors import UserError
from rayrag.metrics.answers import has_answer
from rayrag.storage.location import Location

DOCUMENTS = [Document("007", "NA", 'Say "hi", café'), Document("2", "", "null")]
TSV = 'id\ttext\ttitle\n007\t"Say ""hi"", café"\tNA\n2\tnull\t\n'.encode()


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Location.of(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", TSV),
        ("a.TSV.GZ", gzip.compress(TSV, mtime=0)),
        ("a.tsv.bz2", bz2.compress(TSV)),
        ("a.tsv.xz", lzma.compress(TSV)),
        (
            "a.csv",
            '\ufeffMy corpus;;\r\n\r\n ID ;Text;Title\r\n007;"Say ""hi"", café";NA\r\n;;\r\n2;null;\r\n',
        ),
        ("a.jsonl", '{"_id":"007","title":"NA","text":"Say \\"hi\\", café"}\n\n{"_id":2,"text":"null"}'),
        ("a.jsonl", '{"id":"007","contents":"\\"NA\\"\\nSay \\"hi\\", café"}\n{"id":2,"contents":"null"}\n'),
        ("a.json", '[\n{"id":"007","title":"NA","text":"Say \\"hi\\", café"},\n{"id":2,"text":"null"}]'),
    ],
)
def test_every_layout_gives_the_same_documents(tmp_path, name, content):
    assert list(read_documents([saved(tmp_path, name, content)])) == DOCUMENTS


def test_parquet_gives_the_same_documents(tmp_path):
    pd.DataFrame(DOCUMENTS).to_parquet(tmp_path / "a.parquet")
    assert list(read_documents([Location.of(tmp_path / "a.parquet")])) == DOCUMENTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,one\n2,two, and more\n", "line 3: 3 cells"),
        ("a.csv", 'id,text\n1,"never closed\n2,two\n', "line 2: unexpected end"),
        ("a.csv", "id,words\n1,one\n", "no header line"),
        ("a.csv", "id,text\n1,café\n".encode("cp1252"), "not UTF-8"),
        ("a.jsonl", '{"text":"one"}\n{"text":\n', "line 2: invalid JSON"),
        ("a.jsonl", '{"text":"one"}\n{"words":"two"}\n', "line 2: no text"),
        ("a.csv", "id,text\n1,one\n,two\n", "line 3: the id is empty"),
        ("a.tsv.xz", lzma.compress(TSV)[:-20], "cannot be read"),
        ("a.xml", "<html></html>", "not a MediaWiki dump"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        list(read_documents([saved(tmp_path, name, content)]))


def test_a_long_document_is_cut_without_losing_a_word():
    text = " ".join(map(str, range(510)))
    passages = cut(Document("d", "T", text), IndexConfig())
    assert [(p.id, len(p.text.split())) for p in passages][-2:] == [("d#4", 100), ("d#5", 110)]
    assert " ".join(passage.text for passage in passages) == text


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text("ab   \t\n\xa0\u2003\u3000", max_size=16).map(str.strip), max_size=5))
def test_cutting_a_table_equals_cutting_each_document(texts):
    documents, config = [Document(str(n), "T", text) for n, text in enumerate(texts)], IndexConfig(3, 2)
    passages, empty = cut_table(table_of(documents, DOCUMENTS_SCHEMA), config)
    assert passages_of(passages) == sorted(passage for document in documents for passage in cut(document, config))
    assert empty == texts.count("")


def test_wikitext_becomes_plain_prose():
    wikitext = (
        "{{Infobox|a=b}}'''Ulm''' ({{IPA|x}}) is a [[city|town]] {{convert|5|km}} long.<ref>Book</ref>\n"
        "[[File:a.png|thumb|A [[view]]]]\n== History ==\n* a list\nIt&nbsp;grew.\n== References ==\nMore"
    )
    assert prose(wikitext) == "Ulm is a town 5 km long. It grew."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", '{"question":"When?","answer":[1984,"NA"]}'),
        ("q.jsonl", '{"question":"When?","answer":{"value":"1984","aliases":["1984","NA"]}}'),
        ("q.csv", "When?\t['1984', 'NA']\r\n"),
        ("q.csv", "When?;['1984', 'NA'];\r\n"),
        ("q.csv", "When?,\"['1984', 'NA']\"\n"),
        ("q.csv", 'Question,Golden Answers\nWhen?,"[""1984"", ""NA""]"\n'),
    ],
)
def test_answers_stay_text(tmp_path, name, content):
    [question] = read_questions(str(saved(tmp_path, name, content)))
    assert (question.text, question.answers) == ("When?", ("1984", "NA"))


def test_the_sample_does_not_depend_on_the_order_of_the_file(tmp_path):
    lines = [f'{{"id":{n},"question":"q{n}","answer":"a"}}\n' for n in range(30)]
    files = [saved(tmp_path, "a.jsonl", "".join(lines)), saved(tmp_path, "b.jsonl", "".join(reversed(lines)))]
    (sampled, rest), again = (sample_questions({"set": str(file)}, 5, seed=1) for file in files)
    assert (sampled, rest) == again
    assert (len(sampled), len({*sampled, *rest})) == (5, 30)


def test_each_demo_answer_occurs_in_the_corpus(wiki_passages):
    questions = read_questions(load_config("demo").questions["wiki"])
    missing = [a for q in questions for a in q.answers if not any(has_answer(p.text, [a]) for p in wiki_passages)]
    assert questions and not missing


def test_public_files_have_their_published_row_counts(public_data):
    assert sum(1 for _ in read_documents([Location.of(public_data / "wiki-qa/passages.tsv.xz")])) == 20883
    for name, count in (("dpr/psgs.tsv", 100), ("flashrag/corpus.jsonl", 100), ("pyserini/docs.jsonl", 50)):
        documents = list(read_documents([Location.of(public_data / "formats" / name)]))
        assert len(documents) == count and all(d.title and d.title[0] != '"' for d in documents)
    dpr = pd.read_csv(public_data / "formats/dpr/psgs.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert [d.text for d in read_documents([Location.of(public_data / "formats/dpr/psgs.tsv")])] == list(dpr.text)
    assert len(read_questions(str(public_data / "questions/nq-dev.qa.csv.xz"))) == 7929
    assert len(read_questions(str(public_data / "sos/tqa-test-sample-200.jsonl"))) == 200


@pytest.mark.parametrize(
    ("source", "documents", "questions"),
    [
        ("formats/squad/squad.json", 20, 135),
        ("squad/xquad.en.json.xz", 240, 1190),
        ("formats/beir", 148, 20),
        ("formats/dpr/nq-test.qa.csv", None, 50),
        ("formats/flashrag/test.jsonl", None, 14),
        ("questions/NQ-open.dev.jsonl.xz", None, 3258),
        ("questions/trivia-test.qa.csv.xz", None, 10203),
        ("questions/webq-test.jsonl.xz", None, 1857),
        ("questions/webq-train.jsonl.xz", None, 3390),
        ("questions/popqa-test.jsonl.xz", None, 12875),
        ("squad/squad-du-test-v1.1.json.xz", 2430, 11877),
        ("formats/retrieval-results/nq-open-oracle.jsonl", 30, 30),
        ("formats/triviaqa/triviaqa_sample.json", None, 1),
        ("formats/webquestions/test.json", None, 50),
        ("formats/popqa/popQA.tsv", None, 1),
    ],
)
def test_nested_layouts_and_folders_need_no_settings(public_data, source, documents, questions):
    path = str(public_data / source)
    asked = read_questions(path, need_answers="beir" not in source)
    assert len(asked) == questions
    if documents:
        found = list(read_documents(find_corpus_files([path], Columns())))
        assert len(found) == documents and all(document.title for document in found)
        assert all(any(q.answers[0] in document.text for document in found) for q in asked[:10] if "squad" in source)


def test_a_saved_hugging_face_data_set_is_read(tmp_path):
    table = pa.table({"id": ["007", "2"], "title": ["NA", ""], "text": [document.text for document in DOCUMENTS]})
    with pa.ipc.new_stream(tmp_path / "data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table)
    saved(tmp_path, "state.json", '{"_fingerprint": "1"}')
    assert list(read_documents(find_corpus_files([str(tmp_path)], Columns()))) == DOCUMENTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Key,Article body,text\n007,Kept,other\n"),
        ("a.json", '{"rows": [{"key": "007", "article_body": "Kept", "text": "other"}]}'),
    ],
)
def test_columns_of_any_name_can_be_mapped(tmp_path, name, content):
    source = [str(saved(tmp_path, name, content))]
    columns = load_config(None, ["columns.text=Article body", "columns.id=key"]).columns
    assert list(read_documents(find_corpus_files(source, columns))) == [Document("007", "", "Kept")]
    with pytest.raises(UserError, match="no column headline among"):
        list(read_documents(find_corpus_files(source, Columns(text="text", title="headline"))))


@pytest.mark.parametrize(
    ("name", "start", "cause"),
    [
        ("a.jsonl.gz", b'{"text": "', "line 1: it is over the limit"),
        ("a.csv.gz", b"text\n", "line 2: it is over"),
        ("a.txt.gz", b"", "one document"),
    ],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, name, start, cause):
    file = saved(tmp_path, name, gzip.compress(start) + gzip.compress(b"a" * (1 << 24)) * 200)
    with pytest.raises(UserError, match=cause):
        list(read_documents(find_corpus_files([str(file)], Columns())))


def test_deep_nesting_and_yaml_expansion_are_refused(tmp_path):
    with pytest.raises(UserError, match="line 1: it is nested too deeply"):
        list(read_documents([saved(tmp_path, "a.jsonl", '{"text": ' + "[" * 100_000 + "}")]))
    doubling = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40))
    for content in (f"k0: &k0 [1]\n{doubling}", "note: " + "[" * 2000 + "]" * 2000):
        with pytest.raises(UserError, match=r"a\.yaml"):
            load_config(str(saved(tmp_path, "a.yaml", content)))


def test_no_rule_for_a_known_layout_loses_other_data(tmp_path):
    for name in ("corpus", "queries", "more"):
        saved(tmp_path, f"{name}.jsonl", f'{{"text": "{name}"}}')
    assert [d.text for d in read_documents(find_corpus_files([str(tmp_path)], Columns()))] == ["corpus", "more"]
    with pytest.raises(UserError, match="line 2: no text"):
        list(read_documents([saved(tmp_path, "a.jsonl", '{"text": "a"}\n{"article": "b", "notes": [{"body": "c"}]}')]))
    joined = saved(tmp_path, "a.csv", "Key,Story\n1,a\nKey,Story\n2,b\n")
    assert len(list(read_documents(find_corpus_files([str(joined)], Columns(text="story", id="key"))))) == 2


@pytest.mark.parametrize("name", ["a.feather", "a.arrow"])
def test_an_arrow_file_of_pandas_is_read(tmp_path, name):
    pd.DataFrame(DOCUMENTS).astype({"title": "category"}).to_feather(tmp_path / name, chunksize=1)
    assert list(read_documents(find_corpus_files([str(tmp_path)], Columns()))) == DOCUMENTS


@pytest.mark.parametrize("kind", ["feather", "parquet", "csv"])
def test_zstandard_wraps_any_format_and_a_cut_file_is_refused(tmp_path, kind):
    getattr(pd.DataFrame(DOCUMENTS), f"to_{kind}")(plain := tmp_path / "plain")
    (file := tmp_path / f"a.{kind}.zst").write_bytes(pa.compress(plain.read_bytes(), "zstd", asbytes=True))
    assert list(read_documents([Location.of(file)])) == DOCUMENTS
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UserError, match="cannot be read"):
        list(read_documents([Location.of(file)]))
