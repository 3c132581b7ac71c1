"""The questions that training data is written for. An evaluated question is never among them."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import partial

from rayrag.config.schema import Columns, Config
from rayrag.corpus.questions import read_questions, shuffled
from rayrag.corpus.records import Passage, Question
from rayrag.generation.cleaning import EMPTY, OK, clean
from rayrag.generation.protocol import Request
from rayrag.generation.writing import Writer, require_usable
from rayrag.hashing import fingerprint

_QUESTION = re.compile(r"(?:^|[.:!\"] +|\")([^.:!?\"]*(?:\.\S[^.:!?\"]*)*\?)")
_TRIES = 3


def given_questions(config: Config, evaluated: Sequence[Question], unsampled: Sequence[Question]) -> list[Question]:
    """One draw from all of `train_questions`, so each file has a share in proportion to its size."""
    read = partial(read_questions, need_answers=False, use_ids=False, columns=Columns(question=config.columns.question))
    pool = [question for source in config.train_questions for question in read(source)]
    chosen = _new(shuffled(pool or unsampled, config.question_seed), evaluated)
    return chosen[: config.synthesis.num_questions]


def written_questions(
    writer: Writer, passages: Sequence[Passage], count: int, taken: Sequence[Question], config: Config
) -> list[Question]:
    """Up to `count` questions that the generator writes about corpus passages."""
    unused = iter(passages)
    questions: list[Question] = []
    statuses: list[str] = []
    for _ in range(_TRIES):
        missing = count - len(questions)
        batch = itertools.islice(unused, missing and missing + missing // 8 + 2)
        texts = [
            _first_question(reply) for reply in writer.generator.generate([_request(writer, p, config) for p in batch])
        ]
        statuses += [OK if text else EMPTY for text in texts]
        advice = "prompts.question and synthesis.question_tokens, or give train_questions"
        require_usable("writing training questions", writer.name, statuses, advice)
        questions += _new((Question("", text) for text in texts if text), [*taken, *questions])[:missing]
    return questions


def _request(writer: Writer, passage: Passage, config: Config) -> Request:
    prompt = config.prompts.question.format(passage=passage.text)
    request = writer.request(prompt, config.seed, "question", passage.id)
    temperature = config.generators[writer.name].temperature
    return request._replace(max_new_tokens=config.synthesis.question_tokens, temperature=temperature)


def _first_question(reply: str) -> str:
    found = _QUESTION.search(clean(reply)[0])
    return found[1].strip() if found and len(found[1].split()) >= 3 else ""


def _new(questions: Iterable[Question], taken: Sequence[Question]) -> list[Question]:
    def words(question: Question) -> str:
        return " ".join(re.findall(r"\w+", question.text.lower()))

    seen = set(map(words, taken))
    distinct = {words(question): question.text for question in questions}
    return [Question(fingerprint(key)[:16], text) for key, text in distinct.items() if key not in seen]
