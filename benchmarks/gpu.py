"""The model stages on a GPU, with real architectures and random weights. It needs no Ray, data or download.

python -m benchmarks.gpu           at the paper's sizes
python -m benchmarks.gpu 0.0002    a share of them, with two layers: checks the script itself on a CPU
"""

import random
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.measuring import fastest, report, side_by_side, spread, timed
from rayrag.config.schema import DetectorConfig, TrainingConfig
from rayrag.detection.zero_shot import ZeroShotDetector
from rayrag.models.sequence_classifier import SequenceClassifier
from rayrag.training.examples import Example
from rayrag.training.steps import Learner
from tests.tiny_models import train_tokenizer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CHECKED = 16


def invented_texts(count: int, words: int) -> list[str]:
    stream = random.Random(words)
    vocabulary = ["".join(random.Random(n).choices("etaoinshrdlu", k=2 + n % 6)) for n in range(5000)]
    return [" ".join(stream.choices(vocabulary, k=round(words * stream.uniform(0.7, 1.3)))) for _ in range(count)]


def main(share: float) -> None:
    texts, questions = (invented_texts(max(CHECKED, round(80_000 * share)), words) for words in (146, 10))
    tokenizer = train_tokenizer(invented_texts(3000, 146), 20_000)
    small = {} if share == 1 else {"num_hidden_layers": 2}
    roberta = transformers.RobertaConfig(vocab_size=50265, max_position_embeddings=514, initializer_range=0.08, **small)
    opt = {"hidden_size": 2048, "ffn_dim": 8192, "num_attention_heads": 32, "num_hidden_layers": 24} | small
    with tempfile.TemporaryDirectory() as scratch:
        made = {
            "roberta": transformers.RobertaForSequenceClassification(roberta),
            "opt": transformers.OPTForCausalLM(transformers.OPTConfig(**opt)),
        }
        for name, model in made.items():
            model.eval().save_pretrained(Path(scratch) / name)
            tokenizer.save_pretrained(Path(scratch) / name)
        classify(f"{scratch}/roberta", made["roberta"], tokenizer, texts, questions)
        curvature(f"{scratch}/opt", made["opt"], tokenizer, texts[: max(CHECKED, len(texts) // 10)])
        train(f"{scratch}/roberta", texts[: len(texts) * 3 // 4], questions)


@torch.inference_mode()
def classify(folder: str, on_cpu, tokenizer, texts: list[str], questions: list[str]) -> None:
    ours = SequenceClassifier(DetectorConfig(model=folder), 512)
    peer = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype="bfloat16").to(DEVICE)

    def sorted_batches(size: int, count: int | None = None) -> None:
        rows = sorted(tokenizer(questions[:count], texts[:count], truncation=True)["input_ids"], key=len)
        batches = (
            tokenizer.pad({"input_ids": rows[at : at + size]}, return_tensors="pt") for at in range(0, len(rows), size)
        )
        torch.cat([peer(**batch.to(DEVICE)).logits for batch in batches]).cpu()

    sorted_batches(64, 64)
    size = fastest({size: partial(sorted_batches, size, 8192) for size in (128, 256, 1024)})
    expected = on_cpu(**tokenizer(questions[:CHECKED], texts[:CHECKED], padding=True, return_tensors="pt")).logits
    gap = (ours.logits(texts[:CHECKED], questions[:CHECKED]) - expected).abs().max()
    seconds = side_by_side(
        {
            "rayrag": lambda: ours.logits(texts, questions),
            f"bfloat16, sorted, batches of {size}": partial(sorted_batches, size),
        }
    )
    report(
        f"RoBERTa on {len(texts):,} pairs",
        seconds,
        f"Logits are within {gap:.3f} of the CPU's, and vary between texts by {expected.std(dim=0).min():.3f}.",
    )


@torch.inference_mode()
def curvature(folder: str, on_cpu, tokenizer, texts: list[str]) -> None:
    ours = ZeroShotDetector(DetectorConfig(model=folder, kind="fast-detectgpt"))
    ids = tokenizer(texts[0], return_tensors="pt")["input_ids"]
    log_p = on_cpu(ids).logits[0, :-1].log_softmax(dim=1)
    mean = (log_p.exp() * log_p).sum(dim=1)
    variance = (log_p.exp() * log_p.square()).sum(dim=1) - mean.square()
    expected = (log_p.gather(1, ids[0, 1:, None]).sum() - mean.sum()) / variance.sum().sqrt()
    gap = abs(ours.score(texts[:CHECKED])[0] - expected)
    seconds = timed(lambda: ours.score(texts))
    print(f"Fast-DetectGPT with OPT on {len(texts):,} texts: {spread(seconds)}; {gap:.4f} from the CPU's")


def train(folder: str, texts: list[str], questions: list[str]) -> None:
    config = TrainingConfig(use_question=True, dropout=False, warmup=0)
    examples = [Example(text, ("human", "llm")[at % 2], "train", questions[at]) for at, text in enumerate(texts)]
    batches = [examples[start : start + config.batch_size] for start in range(0, len(examples), config.batch_size)]
    base = DetectorConfig(model=folder, dtype="float32", llm_label=1)
    reference = Learner(config, base, len(batches), False, torch.device("cpu")).step(batches[0])
    learner, losses = Learner(replace(config, dropout=True), base, len(batches), True, DEVICE), []
    first = Learner(config, base, len(batches), True, DEVICE).step(batches[0])
    seconds = timed(lambda: losses.extend(map(learner.step, batches)))
    print(f"Fine-tuning on {len(examples):,} pairs: {spread(seconds)}; mean loss {np.mean(losses):.3f}")
    print(f"  Without dropout, the first loss is {first:.3f}, and {reference:.3f} in the CPU's float32")


if __name__ == "__main__":
    if DEVICE.type == "cpu" and not sys.argv[1:]:
        sys.exit("This machine has no GPU. Give a small share, such as 0.0002, to try the script.")
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
