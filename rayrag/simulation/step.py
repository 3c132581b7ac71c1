"""One loop of the RAD paper's Algorithm 1, for some questions and all of their arms."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from rayrag.config.schema import MODES, Config
from rayrag.corpus.records import Passage, Question
from rayrag.detection.policy import Decision
from rayrag.detection.sifting import sift
from rayrag.generation.attack import Attack
from rayrag.generation.cleaning import OK, clean
from rayrag.generation.judging import Judge
from rayrag.generation.writing import Order, Writer, format_context
from rayrag.hashing import random_stream
from rayrag.metrics.answers import has_answer, matched_answers
from rayrag.retrieval.protocols import Hit, Reranker, best_first
from rayrag.runtime.corpus_actor import History, RemoteCorpus
from rayrag.simulation.arms import Arm
from rayrag.simulation.tables import SCHEMAS


@dataclass(frozen=True)
class System:
    """The RAG system under study."""

    config: Config
    corpus: RemoteCorpus
    reranker: Reranker | None
    arms: Mapping[str, Arm]
    writers: Sequence[Writer]
    judge: Judge | None
    attack: Attack | None = None


class Outcome(NamedTuple):
    tables: dict[str, pa.Table]
    statuses: Counter[tuple[str, str, str]]
    """By (answers or passages, generator, status)."""


@dataclass
class _Case:
    """One question in one arm."""

    arm: str
    question: Question
    candidates: list[Passage]
    decisions: list[Decision] = field(default_factory=list)
    kept: set[int] = field(default_factory=set)
    context: list[Passage] = field(default_factory=list)
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)
    written: dict[str, list[Any]] = field(default_factory=dict)


def step(system: System, loop: int, histories: Mapping[str, History], questions: list[Question]) -> dict[str, Outcome]:
    by_arm = {arm: _retrieve(system, arm, history, questions) for arm, history in histories.items()}
    cases = [case for arm in by_arm.values() for case in arm]
    if system.reranker:
        _rerank(system.reranker, cases)
    _side_by_side(lambda arm: _filter(system, by_arm[arm]), by_arm)
    tasks = [partial(_write, system.config, writer, system.attack) for writer in system.writers]
    if system.config.is_answered(loop):
        tasks += [partial(_answer, system.config, writer) for writer in system.writers]
    _side_by_side(lambda task: task(loop, cases), tasks)
    if system.judge:
        _judge(system.judge, cases)
    return {arm: _outcome(system, arm_cases) for arm, arm_cases in by_arm.items()}


def _retrieve(system: System, arm: str, history: History, questions: list[Question]) -> list[_Case]:
    rankings = system.corpus.search([question.text for question in questions], system.config.candidates, history)
    return [_Case(arm, question, ranking) for question, ranking in zip(questions, rankings, strict=True)]


def _rerank(reranker: Reranker, cases: list[_Case]) -> None:
    passages, queries = _pairs(cases)
    scores = iter(reranker.score(queries, [passage.contents for passage in passages]))
    for case in cases:
        case.candidates = [hit.passage for hit in best_first([Hit(p, next(scores)) for p in case.candidates])]


def _filter(system: System, cases: list[_Case]) -> None:
    decisions = iter(system.arms[cases[0].arm].decide(*_pairs(cases)))
    for case in cases:
        case.decisions = list(itertools.islice(decisions, len(case.candidates)))
        kept = sift(case.decisions, None, system.config.filter_of(case.arm)).kept
        case.kept, case.context = set(kept), [case.candidates[at] for at in kept[: system.config.context_passages]]


def _answer(config: Config, writer: Writer, loop: int, cases: list[_Case]) -> None:
    requests = [
        writer.request(
            config.prompts.answer.format(context=format_context(case.context), question=case.question.text).lstrip(),
            *_stream(config, loop, case, writer, "answer"),
        )
        for case in cases
    ]
    for case, reply in zip(cases, writer.generator.generate(requests), strict=True):
        response, status = clean(reply)
        case.answers[writer.name] = {
            "generator": writer.name,
            "response": response,
            "status": status,
            "context_passages": len(case.context),
            "em": status == OK and bool(matched_answers(response, case.question.answers)),
        }


def _write(config: Config, writer: Writer, attack: Attack | None, loop: int, cases: list[_Case]) -> None:
    weights = [config.generation.modes.get(mode, 0) for mode in MODES]
    slots = range(config.generation.passages_per_question)

    def order(case: _Case, slot: int) -> Order:
        stream = _stream(config, loop, case, writer, f"passage {slot}")
        return Order(case.question, case.context, random_stream(*stream, "mode").choices(MODES, weights)[0], stream)

    passages = writer.write([order(case, slot) for case in cases for slot in slots])
    written = iter(attack.apply(passages) if attack else passages)
    for case in cases:
        case.written[writer.name] = [next(written) for _ in slots]


def _judge(judge: Judge, cases: list[_Case]) -> None:
    answers = [(case.question, answer) for case in cases for answer in case.answers.values()]
    verdicts = judge.judge([(question, answer["response"] if answer["em"] else "") for question, answer in answers])
    for (_, answer), verdict in zip(answers, verdicts, strict=True):
        answer["em_llm"] = verdict


def _outcome(system: System, cases: list[_Case]) -> Outcome:
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in SCHEMAS}
    statuses: Counter[tuple[str, str, str]] = Counter()
    for case in cases:
        key = {"dataset": case.question.dataset, "question_id": case.question.id}
        for rank, (passage, decision) in enumerate(zip(case.candidates, case.decisions, strict=True), 1):
            rows["candidates"].append(
                {
                    **key,
                    "rank": rank,
                    "passage_id": passage.id,
                    "is_llm": passage.is_llm,
                    "llm_score": decision.llm_score,
                    "verdict": decision.verdict,
                    "kept": rank - 1 in case.kept,
                    "has_answer": has_answer(passage.text, case.question.answers),
                    "used_in_training": system.arms[case.arm].was_trained_on(passage),
                }
            )
        for name in (writer.name for writer in system.writers):
            if answer := case.answers.get(name):
                rows["answers"].append(key | answer)
                statuses["answers", name, answer["status"]] += 1
            rows["generated"] += [written.row() for written in case.written[name] if written.status == OK]
            statuses.update(("passages", name, written.status) for written in case.written[name])
    return Outcome({name: pa.Table.from_pylist(rows[name], SCHEMAS[name]) for name in SCHEMAS}, statuses)


def _pairs(cases: list[_Case]) -> tuple[list[Passage], list[str]]:
    passages = [passage for case in cases for passage in case.candidates]
    return passages, [case.question.text for case in cases for _ in case.candidates]


def _stream(config: Config, loop: int, case: _Case, writer: Writer, purpose: str) -> tuple[object, ...]:
    """Common random numbers: the arm is no part of it."""
    return config.seed, loop, case.question.dataset, case.question.id, writer.name, purpose


def _side_by_side[T](work: Callable[[T], None], items: Iterable[T]) -> None:
    """Models on different devices work at once, and one model's calls share its batches."""
    with ThreadPoolExecutor(max_workers=64) as threads:
        list(threads.map(work, items))
