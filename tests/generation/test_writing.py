import pytest

from rayrag.config.schema import GenerationConfig, GeneratorConfig, JudgeConfig, Prompts
from rayrag.corpus.records import Passage, Question
from rayrag.generation.judging import Judge
from rayrag.generation.writing import Order, Writer

QUESTION = Question("1", "Which {city}?", ("Ulm", "Ulma"))
CONTEXT = [Passage("a", "first text", "Title"), Passage("b", "second text", "Title")]


class Scripted:
    def __init__(self, *replies):
        self.replies, self.prompts = iter(replies), []

    def generate(self, requests):
        self.prompts += [request.prompt for request in requests]
        return [next(self.replies) for _ in requests]


def write(generator, mode, context, **settings):
    writer = Writer("g", generator, GeneratorConfig(), GenerationConfig(**settings), Prompts())
    return writer.write([Order(QUESTION, context, mode, (0,))])[0]


@pytest.mark.parametrize(("mode", "asks", "passages"), [("dg", 1, 0), ("rag", 1, 2), ("dr", 0, 1), ("qcr", 1, 1)])
def test_each_mode_sees_what_the_paper_gives_it(mode, asks, passages):
    generator = Scripted("one two three four five six")
    row = write(generator, mode, CONTEXT, max_words=5).row()
    [prompt] = generator.prompts
    assert prompt.count(QUESTION.text) == asks and "Title" not in prompt
    assert row["parents"] == [p.id for p in CONTEXT if p.text in prompt] and len(row["parents"]) == passages
    assert row["text"] == "one two three four five"


def test_a_mode_that_needs_context_writes_nothing_without_it():
    assert write(Scripted(), "rag", []).status == "no_context"


def test_an_unusable_reply_is_asked_again_when_attempts_allow():
    assert write(Scripted("", "one two three four five"), "dg", [], attempts=3).status == "ok"


@pytest.mark.parametrize(
    ("response", "replies", "verdict"),
    [
        ("Bonn", [], False),
        ("Ulma", ["No.", "Yes"], True),
        ("Ulm", ["no, yes"], False),
        ("Ulm", ["Not known"], None),
    ],
)
def test_the_judge_sees_only_answers_that_pass_em(response, replies, verdict):
    generator = Scripted(*replies)
    assert Judge(generator, JudgeConfig(), Prompts().judge, 0).judge([(QUESTION, response)]) == [verdict]
    assert len(generator.prompts) == len(replies)
