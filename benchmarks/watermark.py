"""The watermark with GPT-2: detection at 100 tokens, false alarms on human text, and speed beside transformers.

python -m benchmarks.watermark PASSAGES [speed]
"""

import os
import random
import sys
from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.measuring import ratio, spread, timed
from rayrag.config.schema import GeneratorConfig, WatermarkConfig
from rayrag.corpus.documents import read_documents
from rayrag.generation.generators import load_generator, pin_generator, watermark_of
from rayrag.generation.protocol import Request
from rayrag.metrics.detection import ranking_metrics
from rayrag.models.loading import load_tokenizer
from rayrag.storage.location import Location
from rayrag.watermark.detector import WatermarkDetector
from rayrag.watermark.spec import Z_THRESHOLD, pin_watermark

MODEL = "openai-community/gpt2"
TOKENS, GENERATED, KEYS = 100, 150, 5


def main(passages: str, only: str = "") -> None:
    tokenizer = load_tokenizer(MODEL, None)
    human = [document.text for document in read_documents([Location.of(passages)])]
    random.Random(0).shuffle(human)
    rows = [ids[:TOKENS] for ids in tokenizer(human[:3000])["input_ids"] if len(ids) >= TOKENS]
    config = GeneratorConfig(model=MODEL, dtype="float32", watermark=WatermarkConfig(key_env=None))
    config = pin_generator("gpt2", config).config
    texts = tokenizer.batch_decode(rows)
    speed(config.watermark, tokenizer, texts)
    if only == "speed":
        return
    mark = watermark_of(config)
    requests = [
        Request(tokenizer.decode(row[:5]), n, TOKENS, 0.7, mark, True) for n, row in enumerate(rows[:GENERATED])
    ]
    marked = load_generator(config).generate(requests)

    detector = WatermarkDetector([config.watermark])
    positives, negatives = detector.score(marked), detector.score(texts)
    figures = ranking_metrics([True] * len(marked) + [False] * len(texts), positives + negatives)
    print(f"{len(marked)} watermarked against {len(texts)} human texts of {TOKENS} tokens: {figures}")
    print(f"median z {np.median(positives):.1f}; {np.mean(np.array(positives) > Z_THRESHOLD):.1%} pass z = 4")
    for number in range(KEYS):
        os.environ["RAYRAG_WATERMARK_KEY"] = f"benchmark key {number}"
        test = WatermarkDetector([pin_watermark("key", WatermarkConfig(tokenizer=MODEL))]) if number else detector
        passing = (np.array(test.score(human)) > Z_THRESHOLD).sum()
        print(f"key {number}: {passing} of {len(human):,} human passages pass z = 4 ({passing / len(human):.3%})")


def speed(spec: WatermarkConfig, tokenizer, texts: list[str]) -> None:
    """rayrag's time includes tokenising, and transformers' does not."""
    for count in (100, 1000):
        some = texts[:count]
        ours, again, theirs = [], [], []  # transformers keeps no list, so its second pass is no faster
        for _ in range(3 if count == 100 else 1):
            fresh = WatermarkDetector([spec])
            peer = transformers.WatermarkDetector(
                transformers.AutoConfig.from_pretrained(MODEL), "cpu", transformers.WatermarkingConfig()
            )
            ids = [torch.tensor([row]) for row in tokenizer(some)["input_ids"]]
            ours += timed(partial(fresh.score, some))
            theirs += timed(lambda peer=peer, ids=ids: list(map(peer, ids)))
            again += timed(partial(fresh.score, some))
        print(
            f"{count} texts: transformers {spread(theirs)}; rayrag from cold {spread(ours)}, {ratio(theirs, ours)}; "
            f"with its lists drawn {spread(again)}, {ratio(theirs, again)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
