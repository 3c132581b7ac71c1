"""One loop of one arm as the paper runs it: a plain batched script that computes everything afresh."""

import random
import time
from collections.abc import Sequence

import bm25s
import Stemmer
import torch
import transformers

from rayrag.config.schema import MODES, Prompts
from rayrag.corpus.records import Passage
from rayrag.generation.writing import format_context

CANDIDATES, CONTEXT, NEW_TOKENS = 100, 5, 128


class Script:
    def __init__(self, generator: str, reranker: str, detectors: dict[str, str], best_dtype: str | None) -> None:
        """With `best_dtype`, batches are also sorted and small. Without it, transformers' defaults hold."""
        self._is_best, options = bool(best_dtype), {"dtype": best_dtype} if best_dtype else {}

        self.indexing = 0.0
        """The seconds spent on it, which more questions would share."""

        def load(kind, name):
            return kind.from_pretrained(name, **options), transformers.AutoTokenizer.from_pretrained(name)

        self._generator = load(transformers.AutoModelForCausalLM, generator)
        self._reranker = load(transformers.AutoModelForSequenceClassification, reranker)
        self._detectors = {
            arm: load(transformers.AutoModelForSequenceClassification, n) for arm, n in detectors.items()
        }

    def loop(self, arm: str, corpus: Sequence[Passage], questions: list[str]) -> list[list[tuple[str, bool]]]:
        """For each question, the reranked candidates' ids and whether they are kept."""
        started = time.perf_counter()
        stemmer, index = Stemmer.Stemmer("porter"), bm25s.BM25(k1=0.9, b=0.4)
        index.index(
            bm25s.tokenize([p.contents for p in corpus], stemmer=stemmer, show_progress=False), show_progress=False
        )
        self.indexing += time.perf_counter() - started
        terms = bm25s.tokenize(questions, stemmer=stemmer, show_progress=False)
        hits = [[corpus[at] for at in row] for row in index.retrieve(terms, k=CANDIDATES, show_progress=False)[0]]
        rankings, answers, passages = [], [], []
        for question, found in zip(questions, hits, strict=True):
            relevance = self._logits(self._reranker, [(question, passage.contents) for passage in found])[:, 0]
            ranked = [found[at] for at in relevance.argsort(descending=True)]
            kept = [True] * len(ranked)
            if arm in self._detectors:
                kept = (self._logits(self._detectors[arm], [p.text for p in ranked]).argmax(dim=1) == 1).tolist()
            rankings.append([(passage.id, is_kept) for passage, is_kept in zip(ranked, kept, strict=True)])
            context = [passage for passage, is_kept in zip(ranked, kept, strict=True) if is_kept][:CONTEXT]
            fields = {
                "question": question,
                "context": format_context(context),
                "passage": context[0].text if context else "",
            }
            answers.append(Prompts.answer.format(**fields))
            passages.append(getattr(Prompts, random.Random(arm + question).choice(MODES)).format(**fields))
        for prompts in [answers + passages] if self._is_best else [answers, passages]:
            self._generate(prompts)
        return rankings

    @torch.inference_mode()
    def _logits(self, loaded, inputs: list) -> torch.Tensor:
        model, tokenizer = loaded
        order, size = list(range(len(inputs))), 4 if self._is_best else 32
        if self._is_best:
            lengths = list(map(len, tokenizer(inputs, verbose=False)["input_ids"]))
            order.sort(key=lengths.__getitem__)
        logits = torch.empty(len(inputs), model.config.num_labels)
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            encoded = tokenizer([inputs[at] for at in batch], padding=True, truncation=True, return_tensors="pt")
            logits[batch] = model(**encoded).logits.float()
        return logits

    def _generate(self, prompts: list[str]) -> None:
        model, tokenizer = self._generator
        tokenizer.padding_side = "left"
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=True, temperature=0.7)
