"""transformers' own ways of classifying, at their defaults and at their best."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import transformers

from benchmarks.measuring import fastest

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Classify = Callable[[Sequence[str]], list[str]]


def default_pipeline(model: str) -> Classify:
    """But for truncation, without which a long text is an error."""
    pipeline = transformers.pipeline("text-classification", model, device=DEVICE)
    return lambda texts: [result["label"] for result in pipeline(list(texts), truncation=True)]


def best_pipeline(model: str, trial: Sequence[str]) -> tuple[Classify, str]:
    """Sorted by length, in the dtype and the batch size that are fastest on `trial`."""
    pipelines = {
        dtype: transformers.pipeline("text-classification", model, dtype=dtype, device=DEVICE)
        for dtype in ("bfloat16", "float32")
    }

    def classify(dtype: str, size: int, texts: Sequence[str]) -> list[str]:
        lengths = list(map(len, pipelines[dtype].tokenizer(list(texts), verbose=False)["input_ids"]))
        order = sorted(range(len(texts)), key=lengths.__getitem__)
        results = pipelines[dtype]([texts[at] for at in order], batch_size=size, truncation=True)
        return [result["label"] for _, result in sorted(zip(order, results, strict=True))]

    for dtype in pipelines:
        classify(dtype, 1, trial[:2])
    dtype = fastest({dtype: partial(classify, dtype, 4, trial[:12]) for dtype in pipelines})
    size = fastest(
        {n: partial(classify, dtype, n, trial) for n in ((64, 256, 512) if DEVICE == "cuda" else (1, 4, 16))}
    )
    return partial(classify, dtype, size), f"{dtype}, sorted, batches of {size}"
