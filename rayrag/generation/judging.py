"""EM_llm: whether a response that contains an answer also backs it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.schema import JudgeConfig
from rayrag.corpus.records import Question
from rayrag.generation.cleaning import without_reasoning
from rayrag.generation.protocol import Generator, Request
from rayrag.hashing import derive_seed
from rayrag.metrics.answers import matched_answers

_VERDICT = re.compile(r"\b(yes|no)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Judge:
    generator: Generator
    config: JudgeConfig
    prompt: str
    seed: int

    def judge(self, responses: Sequence[tuple[Question, str]]) -> list[bool | None]:
        """Only answers that pass EM are asked about, and one yes is enough. None: no clear reply came."""
        prompts = [
            [
                self.prompt.format(question=question.text, response=response, answer=answer)
                for answer in matched_answers(response, question.answers)
            ]
            for question, response in responses
        ]
        verdicts = self._ask(list(dict.fromkeys(prompt for group in prompts for prompt in group)))
        groups = [{verdicts.get(prompt) for prompt in group} for group in prompts]
        return [True if True in group else None if None in group else False for group in groups]

    def _ask(self, prompts: list[str]) -> dict[str, bool]:
        verdicts: dict[str, bool] = {}
        config = self.config
        for attempt in range(config.attempts):
            todo = [prompt for prompt in prompts if prompt not in verdicts]
            requests = [
                Request(prompt, derive_seed(self.seed, prompt, attempt), config.max_new_tokens, config.temperature)
                for prompt in todo
            ]
            for prompt, reply in zip(todo, self.generator.generate(requests), strict=True):
                if verdict := _VERDICT.search(without_reasoning(reply)):
                    verdicts[prompt] = verdict[1].lower() == "yes"
        return verdicts
