import csv
import lzma

import pytest

from rayrag.config.schema import GeneratorConfig, PairSource, ParaphraseConfig, ParaphraserConfig
from rayrag.corpus.pairs import read_pairs
from rayrag.errors import StageError
from rayrag.generation.paraphrasing import Paraphraser
from rayrag.models.loading import load_tokenizer
from rayrag.paraphrase.form import Text, matched, tidy
from rayrag.paraphrase.items import sample_items

FOUR = "Dr. Ames came. She sat down. It was 3.5 m long! Then she left."


class _Shouter:
    def __init__(self, reply=None):
        self.prompts, self.reply = [], reply

    def generate(self, requests):
        self.prompts += [request.prompt for request in requests]
        return [f"R{len(self.prompts)}." if self.reply is None else self.reply for _ in requests]


def _rewrite(generator, texts, **settings):
    paraphraser = Paraphraser("it", generator, GeneratorConfig(), ParaphraserConfig(**settings))
    return paraphraser.rewrite(texts, [()] * len(texts))


def test_dipper_gets_its_codes_and_three_sentences_a_call():
    _rewrite(generator := _Shouter(), [FOUR], kind="dipper", lexical_diversity=60, order_diversity=20)
    codes = "lexical = 40, order = 80"
    assert generator.prompts == [f"{codes} Dr. Ames came. She sat down. It was 3.5 m long!", f"{codes} Then she left."]


def test_dippers_context_is_its_own_output_so_far():
    assert _rewrite(generator := _Shouter(), [FOUR], kind="dipper", context=True) == ["R1. R2."]
    assert generator.prompts[1] == "lexical = 40, order = 100 R1. <sent> Then she left. </sent>"


def test_a_chat_model_gets_a_long_text_in_parts_that_its_reply_can_hold():
    _rewrite(generator := _Shouter(), [FOUR, " ".join([FOUR] * 30)])
    assert generator.prompts[0].count("Ames") == 1 and 3 < len(generator.prompts) < 8
    assert sum(prompt.count("Ames") for prompt in generator.prompts[1:]) == 30


def test_a_refusal_leaves_the_text_and_many_stop_the_run():
    assert _rewrite(_Shouter("I cannot help with that."), [FOUR]) == [FOUR]
    with pytest.raises(StageError, match="only 0 of 8"):
        _rewrite(_Shouter(""), [FOUR] * 8)


@pytest.mark.parametrize(
    ("name", "delimiter", "label"),
    [
        ("msr_paraphrase_train.part.txt.xz", "\t", 0),
        ("multipit_expert_train.part.csv.xz", ",", 2),
        ("qqp_train.part.tsv", "\t", 5),
    ],
)
def test_a_corpus_gives_its_true_paraphrases_also_as_a_spreadsheet_saves_it(
    public_data, tmp_path, name, delimiter, label
):
    file = public_data / "paraphrase" / name
    lines = (lzma.open if name.endswith("xz") else open)(file, "rt", encoding="utf-8-sig").read().splitlines()
    rows = [line.split("\t") for line in lines] if delimiter == "\t" else list(csv.reader(lines))
    with (tmp_path / "saved.tsv").open("w", newline="") as saved:
        csv.writer(saved, "excel-tab").writerows([["A title"], [], [name.upper() for name in rows[0]], *rows[1:]])
    first = 0 if delimiter == "," else 3
    expected = [row[first].strip('" ') for row in rows if row[label] == "1"]
    for source in (file, tmp_path / "saved.tsv"):
        assert [pair.document.strip('" ') for pair in read_pairs(str(source))] == expected


def test_a_sample_repeats_no_text_and_keeps_to_the_limits(public_data):
    tokenizer = load_tokenizer("distilbert/distilgpt2", None)
    files = {"pit": "multipit_expert_train.part.csv.xz", "xsum": "xsum_test.part.jsonl.xz"}
    sources = {name: PairSource(str(public_data / "paraphrase" / file)) for name, file in files.items()}
    items = sample_items(ParaphraseConfig(sources, pairs=40), 0, tokenizer, 512)

    assert len({text for item in items for text in (item.document, item.paraphrase)}) == 160
    for item in items:
        assert (item.prompt_tokens, item.is_summarized) == ((30, True) if item.source == "xsum" else (5, False))
        assert (30 if item.is_summarized else 10) <= len(tokenizer.tokenize(item.document)) <= 512
        assert not item.document.endswith(" .") and " , " not in item.document


def test_tokenised_spacing_becomes_ordinary():
    assert tidy("He did n't pay $ 5 , or \" so \" ( it 's said ) .\xa0") == "He didn't pay $5, or \"so\" (it's said)."


def test_matching_takes_a_short_piece_from_after_the_prompt():
    human, llm = matched(
        Text("a tiny human summary."), Text("A person began this text. The model then wrote on and", 4)
    )
    assert (human, llm) == ("A tiny human summary", "The model then wrote")
    human, llm = matched(Text("One two three four five six seven eight nine."), Text("a b c d e f g h i j k l"))
    assert 4 < len(human.split()) == len(llm.split()) < 9
    assert Text("The prompt and the rest", 2).completion == " and the rest"
