"""Any generator as a paraphraser: a chat model, a seq2seq model, or DIPPER with its control codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.schema import GeneratorConfig, ParaphraserConfig
from rayrag.corpus.sentences import sentence_windows
from rayrag.generation.cleaning import EMPTY, OK, REFUSAL, clean
from rayrag.generation.protocol import Generator, Request, rounded_limit
from rayrag.generation.writing import require_usable
from rayrag.hashing import derive_seed

_PROMPTS = {
    "chat": "Text: {text}\n\nRewrite the text above in other words. Keep its meaning and its length. "
    "Reply with the rewritten text only.",
    "seq2seq": "{text}",
}
_SENTENCES = {"chat": None, "seq2seq": 1, "dipper": 3}
_TOKENS_PER_WORD = 2  # leaves a rewrite room to be half as long again
_LEAST_TOKENS_PER_WORD = 1.2
_CONTEXT_WORDS = 200  # so that the sentences themselves stay within DIPPER's 512 tokens


@dataclass(frozen=True)
class Paraphraser:
    name: str
    generator: Generator
    sampling: GeneratorConfig
    config: ParaphraserConfig

    def rewrite(self, texts: Sequence[str], streams: Sequence[tuple[object, ...]]) -> list[str]:
        """One round. A window that gets no usable reply stays as it was."""
        size = _SENTENCES[self.config.kind] if self.config.sentences is None else self.config.sentences
        windows = [sentence_windows(text, size) if size else self._fitting(text) for text in texts]
        places = [(at, number) for at, mine in enumerate(windows) for number in range(len(mine))]
        # With context, a window's prompt holds the rewrites of those before it.
        turns = [[p for p in places if p[1] == n] for n in range(max(map(len, windows), default=0))]
        statuses = []
        for turn in turns if self.config.context else [places]:
            requests = [self._request(windows[at], number, streams[at]) for at, number in turn]
            for (at, number), reply in zip(turn, self.generator.generate(requests), strict=True):
                text, status = self._cleaned(reply, windows[at][number])
                statuses.append(status)
                if status == OK:
                    windows[at][number] = text
        require_usable("paraphrase", self.name, statuses, f"the kind and the prompt of {self.name}")
        return [" ".join(mine) for mine in windows]

    def _fitting(self, text: str) -> list[str]:
        """A chat model gets the whole text, unless the reply could not hold its rewrite. `sentences: 0` never cuts."""
        parts = math.ceil(_LEAST_TOKENS_PER_WORD * len(text.split()) / self.sampling.max_new_tokens)
        if parts <= 1 or self.config.sentences == 0:
            return [text]
        return sentence_windows(text, max(1, len(sentence_windows(text, 1)) // parts))

    def _request(self, windows: list[str], number: int, stream: tuple[object, ...]) -> Request:
        config, text = self.config, windows[number]
        if config.kind == "dipper":
            codes = f"lexical = {100 - config.lexical_diversity}, order = {100 - config.order_diversity}"
            before = " ".join(windows[:number]).split()[-_CONTEXT_WORDS:]
            prompt = " ".join([codes, *([*before, "<sent>", text, "</sent>"] if config.context else [text])])
        else:
            prompt = (config.prompt or _PROMPTS[config.kind]).format(text=text)
        # An endpoint's limit may have to cover its reasoning.
        wanted = math.inf if self.sampling.uses("openai") else rounded_limit(_TOKENS_PER_WORD * len(text.split()) + 8)
        limit = int(min(wanted, self.sampling.max_new_tokens))
        return Request(prompt, derive_seed(*stream, number), limit, self.sampling.temperature)

    def _cleaned(self, reply: str, source: str) -> tuple[str, str]:
        if self.config.kind != "chat":
            return " ".join(reply.split()), OK if reply.strip() else EMPTY
        text, status = clean(reply)
        return text, OK if status == REFUSAL == clean(source)[1] else status
