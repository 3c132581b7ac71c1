"""How an arm decides about a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.corpus.records import Passage
from rayrag.detection.folder import text_hash
from rayrag.detection.policy import HUMAN, LLM, Chain, Decision, Detector, Policy


class Unfiltered:
    def decide(self, passages: Sequence[Passage], questions: Sequence[str]) -> list[Decision]:
        return [Decision(None, None)] * len(passages)

    def was_trained_on(self, passage: Passage) -> bool:
        return False


class Oracle(Unfiltered):
    def decide(self, passages: Sequence[Passage], questions: Sequence[str]) -> list[Decision]:
        return [Decision(float(passage.is_llm), LLM if passage.is_llm else HUMAN) for passage in passages]


@dataclass(frozen=True)
class Filtered:
    detector: Detector | Chain
    policy: Policy
    used_texts: frozenset[str]

    def decide(self, passages: Sequence[Passage], questions: Sequence[str]) -> list[Decision]:
        return self.policy.decide(self.detector, [passage.text for passage in passages], questions)

    def was_trained_on(self, passage: Passage) -> bool:
        return bool(self.used_texts) and not passage.is_llm and text_hash(passage.text) in self.used_texts


Arm = Unfiltered | Filtered
