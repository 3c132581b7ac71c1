"""Training data for the HLPC paper's proposal: human paraphrases among the negatives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rayrag.detection.policy import HUMAN, LLM
from rayrag.errors import UserError
from rayrag.hashing import random_stream
from rayrag.paraphrase.dataset import Lineage
from rayrag.paraphrase.form import Text, matched, tidy

_HELD_OUT = 0.4

Conditions = dict[tuple[bool, str], list[Lineage]]
"""By watermark and paraphraser."""


def held_out_and_training(lineages: Sequence[Lineage], seed: int) -> tuple[Conditions, Conditions]:
    """Split by human document, and tidied: the published files' spacing gives the label away."""
    sides: tuple[Conditions, Conditions] = defaultdict(list), defaultdict(list)
    for lineage in lineages:
        hdoc, hpp, *llm = (text._replace(text=tidy(text.text)) for text in (lineage.hdoc, lineage.hpp, *lineage.llm))
        is_trained_on = random_stream(seed, "split", hdoc.text.casefold()).random() >= _HELD_OUT
        mine = lineage._replace(hdoc=hdoc, hpp=hpp, llm=tuple(llm))
        sides[is_trained_on][lineage.watermarked, lineage.paraphraser].append(mine)
    if sides[0].keys() != sides[1].keys():
        raise UserError("there are too few documents to hold some out and train on the others")
    return sides


def training_pairs(lineages: Sequence[Lineage], with_paraphrases: bool, seed: int) -> Iterator[tuple[str, str]]:
    """Texts and labels: the LLM document and its first and last paraphrase, each beside a human text of its length.

    With paraphrases, these replace half of the human documents, so the number of examples stays the same.
    """
    stream = random_stream(seed, "negatives")
    for lineage in lineages:
        for llm in (*lineage.llm[:2], *lineage.llm[2:][-1:]):
            human: Text = lineage.hpp if with_paraphrases and stream.random() < 0.5 else lineage.hdoc
            if human.text and llm.text:
                yield from zip(matched(human, llm), (HUMAN, LLM), strict=True)
