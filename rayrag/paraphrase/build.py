"""From human pairs to an HLPC-style data set: continue, summarise, paraphrase, and measure each step."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rayrag.config.schema import Config, GeneratorConfig
from rayrag.generation.generators import watermark_of
from rayrag.generation.paraphrasing import Paraphraser
from rayrag.generation.protocol import Generator, Request, rounded_limit
from rayrag.hashing import derive_seed
from rayrag.paraphrase.dataset import DOC, HDOC, HPP, PP, SUMMARY, Row
from rayrag.paraphrase.form import tidy
from rayrag.paraphrase.items import Item, opening, token_ends
from rayrag.retrieval.protocols import Encoder
from rayrag.runtime.progress import Progress
from rayrag.runtime.sharding import map_shards

log = logging.getLogger(__name__)

_SPARE_TOKENS = 1.3  # a model may need more tokens than the human text for as many words


class Continuer(NamedTuple):
    generator: Generator
    sampling: GeneratorConfig
    tokenizer: Any


class _Document(NamedTuple):
    item: Item
    row: Row
    start: str
    """What the first round paraphrases."""


@dataclass(frozen=True)
class Builder:
    config: Config
    continuers: Mapping[str, Continuer]
    summarizer: Paraphraser | None
    paraphrasers: Sequence[Paraphraser]
    encoder: Encoder

    def build(self, items: Sequence[Item]) -> list[Row]:
        """A model does all of its work before the next begins, so models that share a device swap once."""
        documents = [document for name in self.continuers for document in self._continue(name, items)]
        rows = [document.row for document in documents]
        if self.summarizer and (long := [at for at, document in enumerate(documents) if document.item.is_summarized]):
            log.info("summarize: %s texts", f"{len(long):,}")
            summaries = self._rewrite(self.summarizer, [documents[at].row for at in long], 0)
            for at, summary in zip(long, summaries, strict=True):
                documents[at] = documents[at]._replace(start=summary)
                rows.append(documents[at].row._replace(kind=SUMMARY, text=summary, prompt_words=0))
        origins = [None] * len(documents) + [d.row.text for d in documents if self.summarizer and d.item.is_summarized]
        for paraphraser in self.paraphrasers:
            progress = Progress(f"paraphrase with {paraphraser.name}", "round", self.config.paraphrase.rounds)
            latest = [d.row._replace(kind=PP, paraphraser=paraphraser.name, text=d.start) for d in documents]
            for number in range(1, self.config.paraphrase.rounds + 1):
                progress.begin(number)
                texts = zip(latest, self._rewrite(paraphraser, latest, number), strict=True)
                latest = [
                    row._replace(round=number, text=t, prompt_words=0, unchanged=t == row.text) for row, t in texts
                ]
                rows += latest
                origins += [document.start for document in documents]
        prompt_words = {document.item: document.row.prompt_words for document in documents}
        for item in items:
            rows.append(Row(item.source, item.number, HDOC, item.document, prompt_words=prompt_words[item]))
            rows.append(Row(item.source, item.number, HPP, item.paraphrase))
            origins += [None, item.document]
        return self._with_similarity(rows, origins)

    def _continue(self, name: str, items: Sequence[Item]) -> list[_Document]:
        """Each to the length of its human document."""
        generator, sampling, tokenizer = self.continuers[name]
        wanted, requests = [], []
        for item in items:
            ends = token_ends(tokenizer, item.document)
            prompt = opening(item.document, ends, item.prompt_tokens)
            tokens = rounded_limit(max(1, round(_SPARE_TOKENS * (len(ends) - item.prompt_tokens))))
            seed = derive_seed(self.config.seed, name, item.document)
            for watermark in dict.fromkeys(["", watermark_of(sampling)]):
                wanted.append(item)
                limit = min(tokens, sampling.max_new_tokens)
                requests.append(Request(prompt, seed, limit, sampling.temperature, watermark, continues=True))
        log.info("generate with %s: %s texts", name, f"{len(requests):,}")
        shards = map_shards(f"generate {name}", generator.generate, requests, self.config.resources.shards)
        documents = []
        for item, request, reply in zip(wanted, requests, (r for shard in shards for r in shard), strict=True):
            text = " ".join(tidy(request.prompt + reply).split()[: len(item.document.split())])
            row = Row(item.source, item.number, DOC, text, name, bool(request.watermark))
            documents.append(_Document(item, row._replace(prompt_words=len(request.prompt.split())), text))
        return documents

    def _rewrite(self, paraphraser: Paraphraser, rows: Sequence[Row], number: int) -> list[str]:
        work = partial(_rewrite_shard, paraphraser, (self.config.seed, paraphraser.name, number))
        shards = map_shards(f"{paraphraser.name} {number}", work, rows, self.config.resources.shards)
        return [text for shard in shards for text in shard]

    def _with_similarity(self, rows: list[Row], origins: Sequence[str | None]) -> list[Row]:
        log.info("similarity: embedding %s texts", f"{len(rows):,}")
        derived = [at for at, origin in enumerate(origins) if origin is not None]
        sides = [rows[at].text for at in derived], [origins[at] or "" for at in derived]
        mine, theirs = (self.encoder.embed(texts, are_queries=False).astype(np.float32) for texts in sides)
        for at, similarity in zip(derived, (mine * theirs).sum(axis=1).clip(-1, 1).tolist(), strict=True):
            rows[at] = rows[at]._replace(similarity=similarity)
        return rows


def _rewrite_shard(paraphraser: Paraphraser, stream: tuple[object, ...], rows: list[Row]) -> list[str]:
    streams = [(*stream, row.source, row.item, row.generator) for row in rows]
    return list(map(tidy, paraphraser.rewrite([row.text for row in rows], streams)))
