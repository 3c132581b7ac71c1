"""Which texts a classifier is trained, calibrated and tested on, and in which form."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rayrag.config.schema import TrainingConfig
from rayrag.detection.calibration import require_sample
from rayrag.detection.mpu import drop_sentences
from rayrag.detection.ngrams import fit_ngrams, ngram_log_odds
from rayrag.detection.view import TextView
from rayrag.detection.windows import excerpt
from rayrag.errors import UserError
from rayrag.hashing import random_stream
from rayrag.training.examples import CALIBRATION, TEST, TRAIN, Example

Batch = list[Example]

_SHORTEST = 15
_HARD_RANKS = (0.03, 0.25)
_LEAST_DOCUMENTS = 4


class Splits(NamedTuple):
    positives: list[Example]
    negatives: list[Example]
    calibration: list[Example]
    test: list[Example]


@dataclass(frozen=True)
class Recipe:
    config: TrainingConfig
    seed: int
    min_words: int = 1
    """A shorter text gets no verdict, and so does not count towards a calibration."""

    @property
    def view(self) -> TextView | None:
        return TextView(self.config.max_words) if self.config.recipe == "guarded" else None

    def splits(self, examples: Sequence[Example]) -> Splits:
        if self.config.use_question:
            examples = [example for example in examples if example.question]
            if not examples:
                raise UserError("training.use_question is set, but the data has no questions")
        train = [example for example in examples if example.split == TRAIN]
        if self.view:
            train = [example for example in train if not example.near_copy]
        else:
            train = [example for example in train if example.role in ("paired", "")]
        calibration = self._held_out(examples, CALIBRATION, train)
        splits = Splits(
            [example for example in train if example.is_llm],
            [example for example in train if not example.is_llm],
            calibration,
            self._held_out(examples, TEST, [*train, *calibration]),
        )
        if not splits.positives or not splits.negatives:
            counts = f"{len(splits.positives)} LLM and {len(splits.negatives)} human texts"
            raise UserError(f"training needs both classes, and the training split has {counts}")
        if self.config.target_fpr:
            require_sample(sum(len(e.text.split()) >= self.min_words for e in calibration), self.config.target_fpr)
            require_documents(calibration)
        return splits

    def batches(self, splits: Splits) -> Iterator[tuple[Batch, Batch]]:
        """Every step's examples, as they are stored and as the model sees them."""
        stream = random_stream(self.seed, "batches")
        fresh = self._fresh_negatives(splits, stream)
        sources = {example.pair: example for example in splits.negatives if example.pair and self.config.pair_sources}
        for epoch in range(self.config.epochs):
            if view := self.view:
                stored, seen = [], []
                for positive in stream.sample(splits.positives, len(splits.positives)):
                    negative = (sources.get(positive.pair) if epoch % 2 == 0 else None) or next(fresh)
                    length = min(len(example.text.split()) for example in (positive, negative))
                    length = min(length, view.max_words)
                    if length > _SHORTEST and stream.random() < self.config.short_share:
                        length = stream.randrange(_SHORTEST, length)
                    cuts = [excerpt(example.text, length, stream) for example in (positive, negative)]
                    stored += [positive, negative]
                    seen += [positive._replace(text=view.of(cuts[0])), negative._replace(text=view.of(cuts[1]))]
            else:
                both = [*splits.positives, *splits.negatives]
                stored = seen = stream.sample(both, len(both))
            if self.config.loss == "mpu":
                seen = [example._replace(text=drop_sentences(example.text, stream)) for example in seen]
            count = math.ceil(len(stored) / self.config.batch_size)
            for start, end in itertools.pairwise(len(stored) * n // count for n in range(count + 1)):
                yield stored[start:end], seen[start:end]

    def _held_out(self, examples: Sequence[Example], split: str, used: Sequence[Example]) -> list[Example]:
        """Distinct inputs that occur in no earlier split. Without a question, the random sample speaks for
        the corpus, as retrieved passages cluster on a few topics."""
        takes_question = self.config.use_question
        seen = {example.text for example in used}
        chosen = (e for e in examples if e.split == split and (takes_question or e.role in ("sampled", "")))
        return list({(e.text, takes_question and e.question): e for e in chosen if e.text not in seen}.values())

    def _fresh_negatives(self, splits: Splits, stream: random.Random) -> Iterator[Example]:
        """A share of them are human texts that an n-gram model finds LLM-like, such as an article's lead. The very
        highest are passed over, as any LLM text in the corpus is among those."""
        assert self.view is not None
        negatives = [e for e in splits.negatives if e.role != "source"] or splits.negatives
        hard = negatives
        if self.config.hard_share:
            distinct = list({example.text: example for example in negatives}.values())
            seen = [self.view.of(example.text) for example in (*distinct, *splits.positives)]
            model = fit_ngrams(seen, [at >= len(distinct) for at in range(len(seen))], 1)
            order = np.argsort(-ngram_log_odds(model, seen[: len(distinct)]))
            first, last = (round(share * len(order)) for share in _HARD_RANKS)
            hard = [distinct[at] for at in order[first:last]] or negatives
        pools = self._endless(negatives, stream), self._endless(hard, stream)
        while True:
            yield next(pools[stream.random() < self.config.hard_share])

    @staticmethod
    def _endless(examples: list[Example], stream: random.Random) -> Iterator[Example]:
        while True:
            yield from stream.sample(examples, len(examples))


def count_documents(examples: Sequence[Example]) -> int:
    return len({example.document or example.text for example in examples})


def require_documents(calibration: Sequence[Example]) -> None:
    """Passages of one document score alike, so many of them do not make up for few documents."""
    if (count := count_documents(calibration)) < _LEAST_DOCUMENTS:
        raise UserError(
            f"the held-out human text comes from {count} document(s), and an FPR needs {_LEAST_DOCUMENTS} or more. "
            "Bring more documents, or raise synthesis.held_out"
        )
