"""Question sets: reading them, and drawing the evaluated sample."""

import ast
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rayrag.config.schema import Columns
from rayrag.corpus.files import TABLE_FORMATS, find_files
from rayrag.corpus.records import Question
from rayrag.corpus.rows import Row, as_list
from rayrag.corpus.tables import read_rows
from rayrag.errors import UserError
from rayrag.hashing import digest

_ID = ("id", "_id", "qid", "question_id", "query_id", "questionid")
_TEXT = ("question", "query", "qtext", "text")
_ANSWERS = ("answers", "answer", "golden_answers", "possible_answers")
_UNANSWERABLE: dict[str, list[str]] = {"text": [], "answer_start": []}  # SQuAD 2.0, as the Hub lays it out


def read_questions(
    source: str, dataset: str = "", need_answers: bool = True, use_ids: bool = True, columns: Columns | None = None
) -> list[Question]:
    """A question without an id gets its position in the source, from 1."""
    questions: dict[str, Question] = {}
    for file in find_files([source], TABLE_FORMATS, columns.of_questions if columns else None, "queries"):
        for row in read_rows(file, _TEXT, headerless=("question", "answers")):
            row.require(_TEXT)
            if row.get(["is_impossible"]) is True or row.get(["answers"]) == _UNANSWERABLE:
                continue
            identifier = (use_ids and row.text(_ID)) or str(len(questions) + 1)
            question = Question(identifier, " ".join(row.text(_TEXT).split()), _answers(row), dataset)
            if not question.text:
                raise row.error("the question is empty")
            if need_answers and not question.answers:
                raise row.error(f"the question has no answers (read from {', '.join(_ANSWERS)})")
            if identifier in questions:
                raise row.error(f"the id {identifier} occurs twice")
            questions[identifier] = question
    if not questions:
        raise UserError(f"{source} holds no questions")
    return list(questions.values())


def sample_questions(
    sources: Mapping[str, str], count: int | None, seed: int, columns: Columns | None = None
) -> tuple[list[Question], list[Question]]:
    """Up to `count` of each data set, and the rest. A larger sample contains the smaller one."""
    sampled: list[Question] = []
    rest: list[Question] = []
    for dataset, source in sorted(sources.items()):
        questions = shuffled(read_questions(source, dataset, columns=columns), seed)
        sampled += questions[:count]
        rest += questions[count or len(questions) :]
    return sampled, rest


def shuffled(questions: Sequence[Question], seed: int) -> list[Question]:
    """In an order that does not depend on the order of the file."""
    return sorted(questions, key=lambda question: (digest(seed, question.text), question.id))


def _answers(row: Row) -> tuple[str, ...]:
    value = row.get(_ANSWERS)
    if isinstance(value, str) and value.strip().startswith("["):
        value = _parse_list(row, value.strip())
    if isinstance(value, dict):  # TriviaQA, and SQuAD as the Hub lays it out
        fields = {name.lower(): inner for name, inner in value.items()}
        value = [fields.get("value"), *(fields.get("aliases") or []), *as_list(fields.get("text"))]
    items = [item.get("text") if isinstance(item, dict) else item for item in as_list(value)]
    answers = (str(answer).strip() for item in items for answer in as_list(item) if answer is not None)
    return tuple(dict.fromkeys(filter(None, answers)))


def _parse_list(row: Row, text: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        try:
            return ast.literal_eval(text)
        except ValueError, SyntaxError, RecursionError, MemoryError:
            raise row.error(f'the answers {text:.60} are not a list like ["one", "other"]') from None
