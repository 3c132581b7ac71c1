"""New passages by the four modes: DG, RAG, DR and QCR. The loop and the synthesis both write this way."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from rayrag.config.schema import GenerationConfig, GeneratorConfig, Prompts
from rayrag.corpus.records import Passage, Question
from rayrag.errors import StageError
from rayrag.generation.cleaning import EMPTY, OK, REFUSAL, clean
from rayrag.generation.protocol import Generator, Request
from rayrag.hashing import derive_seed, fingerprint, random_stream

NO_CONTEXT = "no_context"
ENOUGH_TO_JUDGE = 8

GENERATED = pa.schema(
    [
        *((name, pa.string()) for name in ("dataset", "question_id", "passage_id", "generator", "mode", "text")),
        ("parents", pa.list_(pa.string())),
        ("paraphrase_rounds", pa.int32()),
    ]
)


class Order(NamedTuple):
    question: Question
    context: Sequence[Passage]
    mode: str
    stream: tuple[object, ...]
    """Names the random choices. It leaves out the arm, so that arms with one context write one text."""

    @property
    def parents(self) -> Sequence[Passage]:
        if self.mode == "dg" or not self.context:
            return []
        return self.context if self.mode == "rag" else [random_stream(*self.stream).choice(self.context)]


class Written(NamedTuple):
    order: Order
    generator: str
    text: str
    status: str
    paraphrase_rounds: int = 0

    def row(self) -> dict[str, object]:
        """As the schema GENERATED has it."""
        question = self.order.question
        return {
            "dataset": question.dataset,
            "question_id": question.id,
            "passage_id": f"llm-{fingerprint(self.order.stream, self.text)[:20]}",
            "generator": self.generator,
            "mode": self.order.mode,
            "text": self.text,
            "parents": [parent.id for parent in self.order.parents],
            "paraphrase_rounds": self.paraphrase_rounds,
        }


@dataclass(frozen=True)
class Writer:
    name: str
    generator: Generator
    sampling: GeneratorConfig
    generation: GenerationConfig
    prompts: Prompts
    watermark: str = ""
    """Of the passages. Other requests carry none."""

    def request(self, prompt: str, *stream: object) -> Request:
        return Request(prompt, derive_seed(*stream), self.sampling.max_new_tokens, self.sampling.temperature)

    def write(self, orders: Sequence[Order]) -> list[Written]:
        written = [Written(order, self.name, "", NO_CONTEXT) for order in orders]
        todo = [at for at, order in enumerate(orders) if order.mode == "dg" or order.context]
        for attempt in range(self.generation.attempts):
            requests = [self.request(self._prompt(orders[at]), *orders[at].stream, attempt) for at in todo]
            requests = [request._replace(watermark=self.watermark) for request in requests]
            for at, reply in zip(todo, self.generator.generate(requests), strict=True):
                text, status = clean(reply, self.generation.min_words, self.generation.max_words)
                written[at] = Written(orders[at], self.name, text, status)
            todo = [at for at in todo if written[at].status != OK]
        return written

    def _prompt(self, order: Order) -> str:
        parents = order.parents
        template: str = getattr(self.prompts, order.mode)
        source = parents[0].text if parents else ""
        return template.format(question=order.question.text, context=format_context(parents), passage=source)


def format_context(passages: Sequence[Passage]) -> str:
    return "\n".join(f"[Context {number}]: {passage.text}" for number, passage in enumerate(passages, 1))


def require_usable(stage: str, generator: str, statuses: Iterable[str], advice: str | None = None) -> None:
    """An emptied context is the filter's doing, and does not count against the generator."""
    counts = Counter(status for status in statuses if status != NO_CONTEXT)
    if counts.total() >= ENOUGH_TO_JUDGE and counts[OK] < counts.total() / 2:
        advice = advice or f"the prompts and generators.{generator}.max_new_tokens, which reasoning can use up"
        raise StageError(
            f"{stage}: only {counts[OK]} of {counts.total()} replies of {generator} are usable "
            f"({counts[EMPTY]} empty or too short, {counts[REFUSAL]} refusals). Check {advice}"
        )
