"""Deterministic stand-ins for models. Each can log its inputs, and take a fixed time over them."""

import json
import os
import random
import re
import time
import zlib


class _StandIn:
    def __init__(self, log=None, seconds_per_input=0.0, **options):
        self.log, self.seconds_per_input, self.options = log, seconds_per_input, options

    def note(self, inputs):
        if self.log:
            with open(self.log, "a") as file:
                file.write(json.dumps({"model": type(self).__name__, "pid": os.getpid(), "inputs": inputs}) + "\n")
        time.sleep(self.seconds_per_input * len(inputs))


def _words(text):
    return re.findall(r"\w+", text.lower())


class Generator(_StandIn):
    """Echoes what stands before the instruction, mostly the question, so that what it writes gets retrieved."""

    def generate(self, requests):
        self.note([list(request) for request in requests])
        self.usage = {"completion_tokens": len(requests) + getattr(self, "usage", {}).get("completion_tokens", 0)}
        return [self.reply(request) for request in requests]

    def reply(self, request):
        stream = random.Random(f"{request.seed} {request.prompt}")
        words = _words(request.prompt)
        if "yes or no" in request.prompt:
            return self.options.get("verdict") or stream.choice(["Yes.", "Yes.", "No", "Perhaps"])
        if "short factual question" in request.prompt:
            return f"Sure! What about {' '.join(stream.sample(words, 5))}?"
        if stream.random() < self.options.get("unusable", 0.15):
            return stream.choice(["", f"I'm sorry, but I cannot help with {' '.join(words)}."])
        if "Use the context above" in request.prompt:
            return " ".join(words[: stream.randint(50, 200)])
        body = " ".join(_words(request.prompt.rpartition("\n\n")[0])[-10:] * 2 + stream.choices(words, k=30))
        return f"<think>hm</think>Sure, here is a passage: We now delve into {body}."


class Reranker(_StandIn):
    def score(self, queries, passages):
        self.note([list(pair) for pair in zip(queries, passages, strict=True)])
        pairs = zip(queries, passages, strict=True)
        return [len(set(_words(query)) & set(_words(passage))) for query, passage in pairs]


class Detector(_StandIn):
    """Misses some LLM text, and flags some human text."""

    def score(self, texts, questions=None):
        self.note(list(texts))
        if failing := [text for text in texts if "unscorable" in text]:
            raise ValueError(f"cannot score {failing[0]}")
        if "score" in self.options:
            return [float(self.options["score"])] * len(texts)
        return [zlib.crc32(text.encode()) / 2**32 * 0.55 + 0.35 * ("delve" in text) for text in texts]


class WordDetector(Detector):
    """Flags exactly the texts with the word delve."""

    def score(self, texts, questions=None):
        return [0.4 * score + 0.6 * ("delve" in text) for score, text in zip(super().score(texts), texts, strict=True)]


class Encoder(_StandIn):
    """Hashed counts of words. Many scores tie."""

    def embed(self, texts, are_queries):
        self.note([[text, are_queries] for text in texts])
        vectors = [[0.0] * 64 for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in (words := sorted(set(_words(text)))):
                vector[zlib.crc32(word.encode()) % 64] += len(words) ** -0.5 * (1 if len(word) % 2 else -1)
        return vectors


class Retriever:
    """Ranks two passages of its own, and all that are added, by the words that they share with the query."""

    def delta(self, passages):
        return passages

    def search(self, queries, k, deltas):
        from rayrag.corpus.records import Passage

        passages = [Passage("a", "What is the answer"), Passage("b", "Who knows"), *(p for d in deltas for p in d)]
        return [[(p, len({*_words(query)} & {*_words(p.text)})) for p in passages] for query in queries]
