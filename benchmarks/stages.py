"""Each model stage beside its best peer, on this machine's CPU.

python -m benchmarks.stages [classify] [rerank] [curvature] [train] [short] [rag]
"""

import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder

from benchmarks.corpora import passages, public_data, question_files
from benchmarks.measuring import fastest, report, side_by_side, timed, with_workers_allocator
from benchmarks.peers import best_pipeline
from rayrag.config.schema import DetectorConfig, GeneratorConfig, Prompts, RerankerConfig, TrainingConfig
from rayrag.corpus.questions import read_questions
from rayrag.corpus.records import Passage
from rayrag.corpus.tables import read_rows
from rayrag.detection.detectors import load_scorer, pin_scorer
from rayrag.generation.generators import load_generator
from rayrag.generation.protocol import Request
from rayrag.generation.writing import format_context
from rayrag.metrics.detection import ranking_metrics
from rayrag.models.precision import cpu_dtype
from rayrag.retrieval.rerankers import load_reranker
from rayrag.storage.location import Location
from rayrag.training.examples import Example
from rayrag.training.recipe import Recipe
from rayrag.training.steps import Learner

GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"
DETECTOR = "openai-community/roberta-base-openai-detector"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
NEW_TOKENS = 128


def questions(count: int) -> list[str]:
    return [question.text for question in read_questions(question_files()["nq"])[:count]]


def llm_passages(count: int, dataset: str = "nq") -> list[str]:
    rows = read_rows(
        Location.of(public_data() / f"sos/{dataset}-test-gen-qwen-4b-chat-postprocessed.jsonl.xz"), ["response"]
    )
    return [row.text(["response"]) for row in rows][:count]


def generate(*kinds: str) -> None:
    """Greedy, so that both write the same, as far as rounding lets them."""
    ours = load_generator(GeneratorConfig(model=GENERATOR))
    tokenizer = transformers.AutoTokenizer.from_pretrained(GENERATOR, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(GENERATOR, dtype=cpu_dtype())
    contexts = [format_context([Passage("", text) for text in passages(5, seed)]) for seed in range(12)]
    cases = {
        "short": [Prompts.dg.format(question=question) for question in questions(32)],
        "RAG": [Prompts.rag.format(context=c, question=q) for c, q in zip(contexts, questions(12), strict=True)],
    }
    replies = {}

    def peer(prompts: list[str], size: int) -> None:
        replies["peer"] = []
        for start in range(0, len(prompts), size):
            chats = [[{"role": "user", "content": prompt}] for prompt in prompts[start : start + size]]
            inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
            output = model.generate(**inputs, max_new_tokens=NEW_TOKENS)[:, inputs["input_ids"].shape[1] :]
            replies["peer"] += tokenizer.batch_decode(output, skip_special_tokens=True)

    def mine(prompts: list[str]) -> None:
        replies["rayrag"] = ours.generate([Request(prompt, 0, NEW_TOKENS, 0) for prompt in prompts])

    for name, prompts in ((name, cases[name]) for name in kinds):
        prompts.sort(key=len)
        size = fastest({n: partial(peer, prompts, n) for n in (len(prompts) // 3 + 1, len(prompts))})
        contenders = {
            "rayrag": partial(mine, prompts),
            f"generate, {cpu_dtype()}, sorted, batches of {size}": partial(peer, prompts, size),
        }
        seconds = side_by_side(contenders, 2)
        tokens = [sum(map(len, tokenizer(texts)["input_ids"])) for texts in replies.values()]
        same = sum(a.split()[:5] == b.split()[:5] for a, b in zip(*replies.values(), strict=True))
        report(
            f"{len(prompts)} {name} prompts",
            seconds,
            f"{tokens[1]} tokens, and the peer {tokens[0]}; {same} open alike.",
        )


def classify() -> None:
    texts = passages(120, seed=3) + llm_passages(80)
    ours = load_scorer(pin_scorer("detector", DetectorConfig(model=DETECTOR)).config)
    peer, settings = best_pipeline(DETECTOR, texts[:48])
    ours.score(texts[:2])
    found = {}
    seconds = side_by_side(
        {
            "rayrag": lambda: found.update(ours=ours.score(texts)),
            f"pipeline, {settings}": lambda: found.update(theirs=peer(texts)),
        }
    )
    same = np.mean(
        [(score > 0.5) == (label == "Fake") for score, label in zip(found["ours"], found["theirs"], strict=True)]
    )
    report(
        f"classifying {len(texts)} passages in {cpu_dtype()}, as for a trained detector",
        seconds,
        f"{same:.1%} equal verdicts.",
    )


def rerank() -> None:
    texts, asked = passages(600, seed=4), [question for question in questions(6) for _ in range(100)]
    pairs = list(zip(asked, texts, strict=True))
    ours, peer = (
        load_reranker(RerankerConfig(model=RERANKER)),
        CrossEncoder(RERANKER, model_kwargs={"dtype": cpu_dtype()}),
    )
    ours.score(asked[:2], texts[:2]), peer.predict(pairs[:2])
    size = fastest({n: partial(peer.predict, pairs[:200], batch_size=n) for n in (4, 8, 32)})
    found = {}
    contenders = {
        "rayrag": lambda: found.update(ours=ours.score(asked, texts)),
        f"CrossEncoder, {cpu_dtype()}, batches of {size}": lambda: found.update(
            theirs=peer.predict(pairs, batch_size=size)
        ),
    }
    seconds = side_by_side(contenders)
    gap = np.abs(np.subtract(found["ours"], found["theirs"])).max()
    report(f"reranking {len(pairs)} pairs", seconds, f"Logits differ by up to {gap:.2f}.")


def curvature() -> None:
    """The peer scores one text at a time in float32, with whole-vocabulary tensors, as Fast-DetectGPT's authors do."""
    texts = passages(30, seed=5) + llm_passages(20)
    ours = load_scorer(DetectorConfig(model=GENERATOR, kind="fast-detectgpt"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(GENERATOR)
    model = transformers.AutoModelForCausalLM.from_pretrained(GENERATOR, dtype="float32")

    @torch.no_grad()
    def criterion(text: str) -> float:
        ids = tokenizer(text, truncation=True, max_length=512, return_tensors="pt")["input_ids"]
        logits = model(ids).logits[0, :-1]
        log_p, p = logits.log_softmax(dim=1), logits.softmax(dim=1)
        mean = (p * log_p).sum(dim=1)
        variance = (p * log_p.square()).sum(dim=1) - mean.square()
        return (log_p.gather(1, ids[0, 1:, None]).sum() - mean.sum()).item() / math.sqrt(variance.sum())

    ours.score(texts[:2]), criterion(texts[0])
    found = {}
    seconds = side_by_side(
        {
            "rayrag": lambda: found.update(ours=ours.score(texts)),
            "one at a time": lambda: found.update(theirs=list(map(criterion, texts))),
        }
    )
    aurocs = [ranking_metrics([False] * 30 + [True] * 20, scores)["auroc"] for scores in found.values()]
    gap = np.abs(np.subtract(*found.values())).max()
    report(
        f"Fast-DetectGPT on {len(texts)} passages",
        seconds,
        f"Scores differ by up to {gap:.2f}; AUROC {aurocs[0]:.3f} and {aurocs[1]:.3f}.",
    )


def train() -> None:
    """One epoch on the same raw texts. Both take Trainer's batches of 8, and are timed with the model loaded."""
    base, count = "distilbert/distilroberta-base", 120
    rows = [
        {"text": text, "label": label}
        for label, side in enumerate((passages(count, 6), llm_passages(count)))
        for text in side
    ]
    with tempfile.TemporaryDirectory() as scratch:
        out, config = Path(scratch) / "ours", TrainingConfig(recipe="plain", target_fpr=None, batch_size=8)
        recipe = Recipe(config, seed=0)
        splits = recipe.splits([Example(row["text"], ("human", "llm")[row["label"]], "train") for row in rows])
        batches = [seen for _, seen in recipe.batches(splits)]
        start = DetectorConfig(model=base, dtype="float32", llm_label=1)
        learner = Learner(config, start, len(batches), cpu_dtype() == "bfloat16", torch.device("cpu"))
        ours = timed(lambda: list(map(learner.step, batches)))[0]
        learner.model.save_pretrained(out), learner.tokenizer.save_pretrained(out)
        tokenizer = transformers.AutoTokenizer.from_pretrained(base)
        trainer = transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(base),
            transformers.TrainingArguments(scratch, num_train_epochs=1, save_strategy="no", disable_tqdm=True),
            train_dataset=[{**tokenizer(row["text"], truncation=True), "label": row["label"]} for row in rows],
            processing_class=tokenizer,
        )
        theirs = timed(trainer.train)
        trainer.save_model(f"{scratch}/peer")
        test = passages(40, 7) + llm_passages(40, "webq")
        scorers = (load_scorer(DetectorConfig(model=str(folder), llm_label=1)) for folder in (out, f"{scratch}/peer"))
        aurocs = [ranking_metrics([False] * 40 + [True] * 40, scorer.score(test))["auroc"] for scorer in scorers]
    report(
        f"training steps on {len(rows)} passages",
        {"rayrag": [ours], "Trainer": theirs},
        f"Held-out AUROC {aurocs[0]:.3f} and {aurocs[1]:.3f}.",
    )


if __name__ == "__main__":
    with_workers_allocator()
    transformers.logging.set_verbosity_error()
    cases = {case.__name__: case for case in (classify, rerank, curvature, train)}
    cases |= {kind.lower(): partial(generate, kind) for kind in ("short", "RAG")}
    for case in sys.argv[1:] or cases:
        cases[case]()
