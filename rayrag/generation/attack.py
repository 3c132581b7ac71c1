"""A paraphrase attack in the loop: some new passages are rewritten before they are indexed."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.schema import AttackConfig, GenerationConfig
from rayrag.generation.cleaning import OK
from rayrag.generation.paraphrasing import Paraphraser
from rayrag.generation.writing import Written
from rayrag.hashing import random_stream


@dataclass(frozen=True)
class Attack:
    paraphraser: Paraphraser
    config: AttackConfig
    generation: GenerationConfig

    def apply(self, passages: Sequence[Written]) -> list[Written]:
        """Which passages are attacked does not depend on the arm. A rewrite that is too short is not taken."""
        written = list(passages)
        chosen = [
            at
            for at, passage in enumerate(written)
            if passage.status == OK and random_stream(*passage.order.stream, "attack").random() < self.config.share
        ]
        for number in range(1, self.config.rounds + 1):
            streams = [(*written[at].order.stream, "attack", number) for at in chosen]
            rewrites = self.paraphraser.rewrite([written[at].text for at in chosen], streams)
            for at, text in zip(chosen, rewrites, strict=True):
                words = text.split()[: self.generation.max_words]
                if len(words) >= self.generation.min_words and words != written[at].text.split():
                    rounds = written[at].paraphrase_rounds + 1
                    written[at] = written[at]._replace(text=" ".join(words), paraphrase_rounds=rounds)
        return written
