"""FT and RAD-n training data, written by the loop's own retrieval and generation code."""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial

import pyarrow as pa

from rayrag.config.schema import MODES, Config, synthesis_rounds
from rayrag.corpus.records import Passage, Question
from rayrag.detection.policy import HUMAN, LLM
from rayrag.generation.cleaning import OK
from rayrag.generation.writing import GENERATED, Order, Writer, Written, require_usable
from rayrag.hashing import derive_seed, random_stream
from rayrag.retrieval.index import Index
from rayrag.runtime.corpus_actor import History, RemoteCorpus
from rayrag.runtime.progress import Progress
from rayrag.runtime.sharding import map_shards
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity, begin, write_manifest
from rayrag.training.examples import (
    CALIBRATION,
    CALIBRATION_SHARE,
    DATA,
    TEST,
    TRAIN,
    Example,
    split_of,
    write_examples,
)
from rayrag.training.questions import written_questions

log = logging.getLogger(__name__)

_TOP = 5
_HELD_OUT_TOP = 20  # a detector that takes the question is calibrated on retrieved passages, and needs many
_NEAR_COPY = 0.8


@dataclass(frozen=True)
class Synthesizer:
    config: Config
    corpus: RemoteCorpus
    writers: Sequence[Writer]
    """They share the questions equally. The first also writes any that are missing."""

    def synthesize(
        self,
        data: str,
        sampled: Sequence[Example],
        given: Sequence[Question],
        evaluated: Sequence[Question],
        folder: Location,
        identity: Identity,
    ) -> None:
        started = time.monotonic()
        begin(folder, DATA, identity, "rounds")
        questions = self._questions(sampled, given, evaluated)
        rounds = synthesis_rounds(data)
        progress = Progress(f"synthesize {data} for {len(questions):,} questions", "round", rounds)
        history: History = ()
        written: list[Written] = []
        examples: list[Example] = []
        for number in range(1, rounds + 1):
            file = folder / f"rounds/{number}.parquet"
            is_kept = number == rounds or data == "mixed"
            if is_kept or not file.is_file():
                progress.begin(number)
                new = self._round(data, number, history, questions)
                file.write_table(pa.Table.from_pylist([w.row() for w in new if w.status == OK], GENERATED))
            if is_kept:
                pairing = partial(self._examples, number)
                examples += itertools.chain(
                    *map_shards("pair with human text", pairing, new, self.config.resources.shards)
                )
                written += new
            history = (*history, file)

        examples = [*_without_leaks(examples, written), *sampled]
        write_examples(folder, examples)
        statuses = Counter(w.status for w in written)
        near_copies = sum(example.near_copy for example in examples)
        write_manifest(
            folder,
            DATA,
            identity,
            finished=True,
            rows=Counter(f"{example.split}/{example.label}" for example in examples),
            passages=statuses,
            near_copies=near_copies,
            seconds={"synthesize": round(time.monotonic() - started, 1)},
        )
        outcome = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        log.info("synthesize %s: %s; %d are near-copies of human text", data, outcome, near_copies)

    def _questions(
        self, sampled: Sequence[Example], given: Sequence[Question], evaluated: Sequence[Question]
    ) -> list[Question]:
        missing = 0 if self.config.train_questions else self.config.synthesis.num_questions - len(given)
        if not missing:
            return list(given)
        log.info("synthesize: writing %s training questions about the corpus", f"{missing:,}")
        passages = [Passage(e.passage_id, e.text) for e in sampled if e.split == TRAIN]
        return [*given, *written_questions(self.writers[0], passages, missing, [*evaluated, *given], self.config)]

    def _round(self, data: str, number: int, history: History, questions: Sequence[Question]) -> list[Written]:
        modes = ["dg" if data == "ft" else MODES[at % len(MODES)] for at in range(len(questions))]
        random_stream(self.config.seed, "synthesis modes", number).shuffle(modes)
        tasks = list(zip(questions, modes, strict=True))
        stage = f"synthesize {data} round {number}"
        shards = map_shards(stage, partial(self._write, number, history), tasks, self.config.resources.shards)
        written = [passage for shard in shards for passage in shard]
        for name in {writer.name for writer in self.writers}:
            require_usable(stage, name, (passage.status for passage in written if passage.generator == name))
        return written

    def _write(self, number: int, history: History, tasks: list[tuple[Question, str]]) -> list[Written]:
        rankings = self.corpus.search([question.text for question, _ in tasks], _TOP, history)
        orders = []
        for (question, mode), ranking in zip(tasks, rankings, strict=True):
            context = ranking[: self.config.context_passages] if mode == "rag" else ranking
            orders.append(Order(question, context, mode, (self.config.seed, "synthesis", number, question.id)))
        shares = [[order for order in orders if self._writer_of(order) is writer] for writer in self.writers]
        with ThreadPoolExecutor(len(self.writers)) as threads:  # so that their requests share batches
            parts = threads.map(Writer.write, self.writers, shares)
            by_question = {written.order.question: written for part in parts for written in part}
        return [by_question[question] for question, _ in tasks]

    def _writer_of(self, order: Order) -> Writer:
        return random_stream(*order.stream, "writer").choice(self.writers)

    def _examples(self, number: int, written: list[Written]) -> list[Example]:
        rankings = self.corpus.search([w.order.question.text for w in written], _HELD_OUT_TOP, ())
        pairs = zip(written, rankings, strict=True)
        return [
            e for passage, hits in pairs if passage.status == OK and hits for e in self._group(number, passage, hits)
        ]

    def _group(self, number: int, written: Written, hits: list[Passage]) -> Iterator[Example]:
        """An LLM passage and the human text that goes with it. Its source document decides its split."""
        order = written.order
        paired = random_stream(self.config.seed, "paired", order.question.id).choice(hits[:_TOP])
        parents = [parent for parent in order.parents if not parent.is_llm]
        sources = parents if order.mode in ("dr", "qcr") else []
        document = (sources or [paired])[0].source
        is_trained_on = split_of(document, self.config) == TRAIN
        identifier = str(written.row()["passage_id"])
        yield Example(
            written.text,
            LLM,
            TRAIN if is_trained_on else TEST,
            order.question.text,
            mode=order.mode,
            passage_id=identifier,
            pair=identifier,
            generator=written.generator,
            temperature=self._writer_of(order).sampling.temperature,
            round=number,
            document=document,
            near_copy=any(is_near_copy(written.text, passage.text) for passage in {*parents, *hits[:_TOP]}),
        )
        others = [hit for hit in hits[: _TOP if is_trained_on else None] if hit not in (paired, *sources)]
        for role, passages in (("paired", [paired]), ("source", sources), ("retrieved", others)):
            for example in (_human(passage, role, self.config, order.question.text) for passage in passages):
                if (example.split == TRAIN) == is_trained_on:
                    yield example._replace(pair=identifier) if role == "source" else example


def _without_leaks(examples: list[Example], written: list[Written]) -> list[Example]:
    """With several rounds, a held-out text can share its question with one that is trained on, or rewrite one."""
    trained = [example for example in examples if example.split == TRAIN]
    questions, passages = {e.question for e in trained}, {e.passage_id for e in trained if e.is_llm}
    rewrites = (w for w in written if w.order.mode in ("dr", "qcr"))
    derived = {w.row()["passage_id"] for w in rewrites if any(parent.id in passages for parent in w.order.parents)}
    return [e for e in examples if e.split == TRAIN or not (e.question in questions or e.passage_id in derived)]


def sample_human_text(index: Index, config: Config) -> list[Example]:
    """Random corpus passages: fresh negatives to train on, and the text that sets the threshold."""
    synthesis = config.synthesis
    wanted = synthesis.calibration_passages
    room = Counter({CALIBRATION: wanted, TEST: wanted // 2, TRAIN: 4 * synthesis.num_questions})
    draws = max(2 * wanted / (synthesis.held_out * CALIBRATION_SHARE), room[TRAIN] / (1 - synthesis.held_out))
    examples = []
    for passage in index.sample(math.ceil(draws), derive_seed(config.seed, "human text")):
        example = _human(passage, "sampled", config)
        if room[example.split] > 0:
            room[example.split] -= 1
            examples.append(example)
    return examples


def is_near_copy(text: str, original: str) -> bool:
    """Nearly all of its words come from the original, in runs of three or more."""
    words = text.lower().split()
    blocks = SequenceMatcher(None, words, original.lower().split(), autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks if block.size >= 3) >= _NEAR_COPY * len(words)


def _human(passage: Passage, role: str, config: Config, question: str = "") -> Example:
    split = split_of(passage.source, config)
    return Example(passage.text, HUMAN, split, question, role, passage_id=passage.id, document=passage.source)
