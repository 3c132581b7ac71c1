"""What `rayrag fit preset=cpu` achieves. FOLDER keeps all that is trained, so a second command goes on from it.

python -m benchmarks.detectors FOLDER paragraphs contamination strong additions recipes
"""

import random
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks import detector_data as data
from rayrag.cli.main import main as rayrag
from rayrag.config.schema import DetectorConfig, Resources
from rayrag.detection.calibration import conformal_threshold
from rayrag.detection.card import figure
from rayrag.detection.contamination import suspected_llm_text
from rayrag.detection.detectors import load_scorer, pin_detector
from rayrag.detection.form_baseline import cross_validated_form_scores
from rayrag.detection.ngrams import NGRAMS, ngram_log_odds
from rayrag.metrics.detection import decision_metrics, ranking_intervals, ranking_metrics, resampled_ranking_metrics
from rayrag.runtime.hardware import this_machine
from rayrag.runtime.session import ray_session

FOLDER = Path(sys.argv[1]).absolute()
OPENAI = "openai-community/roberta-base-openai-detector"
SMALL = (
    "training.base=sentence-transformers/all-MiniLM-L6-v2",
    "training={top_layers: null, epochs: 1, batch_size: 8}",
)
Pairs = tuple[Sequence[str], Sequence[str]]


class Scorer:
    def __init__(self, **settings: str) -> None:
        pinned = pin_detector("detector", DetectorConfig(**settings))
        self.policy, self._model, self._known = pinned.policy, load_scorer(pinned.model.config), {}

    def score(self, texts: Sequence[str], questions: None = None) -> list[float]:
        new = list(set(texts) - set(self._known))
        self._known.update(zip(new, self._model.score(new), strict=True))
        return [self._known[text] for text in texts]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return np.array(self.policy.score(self, texts, [""] * len(texts)))


def run(*words: object) -> None:
    assert rayrag(list(map(str, words))) == 0


@cache
def fitted() -> Scorer:
    where, work = f"where=id<={data.LAST_DPR_ID}", f"work={FOLDER / 'work'}"
    run("fit", data.corpus(), "--out", FOLDER / "fit", "preset=cpu", where, work)
    return Scorer(model=str(FOLDER / "fit"))


@cache
def examples() -> pd.DataFrame:
    fitted()
    return pd.read_parquet(FOLDER / "work/data/examples.parquet")


def own() -> pd.DataFrame:
    fitted()
    return data.unseen_own(FOLDER / "work/index", FOLDER / "unseen.parquet")


def held_out(label: str, *splits: str) -> list[str]:
    rows = examples()
    return rows[(rows.label == label) & rows.split.isin(splits) & rows.role.isin(["sampled", ""])].text.tolist()


def trained(name: str, rows: pd.DataFrame, *settings: str) -> Scorer:
    """On some of fit's own training data."""
    folder = FOLDER / "data" / name
    folder.mkdir(parents=True, exist_ok=True)
    rows[rows.split == "train"].to_parquet(folder / "examples.parquet", index=False)
    (folder / "manifest.json").write_bytes((FOLDER / "work/data/manifest.json").read_bytes())
    run("train", folder, "--config", "fit-cpu", "--out", FOLDER / name, "training.target_fpr=null", *settings)
    return Scorer(model=str(FOLDER / name))


def labelled(scorer, pairs: Pairs) -> tuple[list[bool], np.ndarray, range]:
    is_llm = [False] * len(pairs[0]) + [True] * len(pairs[1])
    return is_llm, scorer([*pairs[0], *pairs[1]]), range(len(is_llm))


def auroc(scorer, pairs: Pairs, reference=None) -> str:
    """With its 95% interval. Beside a reference, a star marks a paired difference whose interval leaves out 0."""
    rows = labelled(scorer, pairs)
    text = figure(ranking_metrics(*rows[:2]) | {"intervals": ranking_intervals(*rows)}, "auroc")
    if reference in (None, scorer):
        return text
    ours, theirs = (resampled_ranking_metrics(*labelled(one, pairs))["auroc"] for one in (scorer, reference))
    low, high = np.quantile(np.subtract(ours, theirs), [0.025, 0.975])
    return text + "*" * bool(low > 0 or high < 0)


def test_sets() -> dict[str, Pairs]:
    whole = data.matched(data.paragraphs(400), own().text.tolist())
    short = tuple([" ".join(text.split()[:25]) for text in side] for side in whole)
    return {
        "own": whole,
        "own, 25 words": short,
        "Llama, direct": data.unseen_direct(),
        "Llama, rewrites": data.unseen_rewrites(),
    }


def paragraphs() -> None:
    """The calibrated detector on whole paragraphs of other articles, and on its generator's held-out passages."""
    texts = data.paragraphs(1500)
    verdicts = np.array([d.verdict for d in fitted().policy.decide(fitted(), texts, [""] * len(texts))])
    figures = decision_metrics([False] * len(texts), verdicts == "llm", verdicts == "abstain", range(len(texts)))
    print(f"{len(texts)} paragraphs: FPR {figure(figures, 'fpr')}, abstained {figure(figures, 'abstained')}")
    rows = own()
    flagged = np.array(
        [d.verdict == "llm" for d in fitted().policy.decide(fitted(), rows.text.tolist(), [""] * len(rows))]
    )
    for modes in (["dg", "rag"], ["dg"], ["rag"], ["dr"], ["qcr"]):
        mine = rows["mode"].isin(modes).to_numpy()
        figures = decision_metrics(mine[mine], flagged[mine], ~mine[mine], range(mine.sum()))
        print(f"{modes}: recall {figure(figures, 'recall')} of {mine.sum()}; {rows.near_copy[mine].sum()} near-copies")


def contamination() -> None:
    """Calibration for 1% on 700 DPR passages of which 5% are LLM text; means over 300 random splits."""
    human, ours = fitted()(held_out("human", "calibration", "test")), fitted()(own().text.tolist())
    others = fitted()(data.unseen_direct()[1])
    draw = np.random.default_rng(0)
    for name, share, is_own in (("none", 0, True), ("own generator's", 35, True), ("Llama's", 35, False)):
        results = []
        for _ in range(300):
            people, llm = draw.permutation(human), draw.permutation(ours)
            scores = np.concatenate([people[: 700 - share], (llm if is_own else draw.permutation(others))[:share]])
            kept = np.delete(scores, sorted(suspected_llm_text(scores, llm[35:], 0.01)))
            thresholds = [conformal_threshold(sample.tolist(), 0.01) for sample in (scores, kept)]
            results.append([np.mean(side > t) for t in thresholds for side in (people[700:], llm[35:])])
        means = np.mean(results, axis=0)
        print("{}: FPR {:.1%} and recall {:.1%} as it is; {:.1%} and {:.1%} with set_aside".format(name, *means))


def strong() -> None:
    """Strong LLMs' text mixed in, and tested on a family of generators and on human texts that training left out."""
    mixed_in = f"labelled={data.write_strong_training_text(FOLDER / 'strong.parquet')}"
    ours, theirs = trained("strong", examples(), mixed_in, "training.epochs=1"), Scorer(model=OPENAI)
    for name, pairs in (
        ("direct", data.unseen_direct()),
        ("rewrites", data.unseen_rewrites()),
        ("news", data.unseen_news()),
    ):
        is_llm = [False] * len(pairs[0]) + [True] * len(pairs[1])
        form = ranking_metrics(is_llm, cross_validated_form_scores([*pairs[0], *pairs[1]], is_llm))["auroc"]
        print(
            f"{name}, {len(pairs[1])} pairs: mixed in {auroc(ours, pairs)}, OpenAI {auroc(theirs, pairs, ours)}, ",
            end="",
        )
        print(f"fit alone {auroc(fitted(), pairs, ours)}, form only {form:.3f}", flush=True)


def print_table(scorers: dict, reference) -> None:
    sets = test_sets()
    print(f"| | {' | '.join(f'{name} ({len(pairs[1])})' for name, pairs in sets.items())} | paragraphs flagged |")
    for name, scorer in scorers.items():
        threshold = conformal_threshold(scorer(held_out("human", "test")).tolist(), 0.01)
        flagged = scorer(data.paragraphs(400)) > threshold
        rate = figure(decision_metrics(np.zeros_like(flagged), flagged, flagged, range(len(flagged))), "fpr")
        print(
            f"| {name} | {' | '.join(auroc(scorer, pairs, reference) for pairs in sets.values())} | {rate} |",
            flush=True,
        )


def additions() -> None:
    """What is added to fit's own classifier without training it again."""
    whole, ngrams = fitted(), np.load(FOLDER / "fit" / NGRAMS)

    def seen(texts: Sequence[str]) -> list[str]:
        return list(map(whole.policy.view.of, texts))

    def log_odds(texts: Sequence[str]) -> np.ndarray:
        return 2 * logit(whole.score(seen(texts)))

    scorers = {
        "with n-grams": log_odds,
        "classifier alone": lambda texts: log_odds(texts) - ngram_log_odds(ngrams, seen(texts)),
        "n-grams alone": lambda texts: ngram_log_odds(ngrams, seen(texts)),
    }
    print_table(scorers, log_odds)

    stream, swaps = random.Random(0), dict(zip("aeopc ", [*"\u0430\u0435\u043e\u0440\u0441", " \u200b"], strict=True))
    human, llm = test_sets()["own"]
    disguised = ["".join(swaps.get(c, c) if stream.random() < 0.1 else c for c in text) for text in llm]

    pairs = human, disguised

    def unnormalised(texts: Sequence[str]) -> np.ndarray:
        return np.array(whole.score([" ".join(text.split()[2:-1]) for text in texts]))

    print(f"disguised: normalised {auroc(whole, pairs)}, not {auroc(unnormalised, pairs, whole)}")


def recipes() -> None:
    """Each row trains MiniLM for one epoch, which is far cheaper than fit's own base, without the n-gram model."""
    rows = examples()
    is_llm = rows.label == "llm"
    rad = rows[~is_llm | (rows["round"] == 2)]
    rad = rad[(rad.role != "paired") | ~rad.duplicated(["role", "question"])]
    one_temperature = ~is_llm | (rows.temperature == 0.7)
    as_many = ~is_llm | (np.random.default_rng(0).random(len(rows)) < one_temperature[is_llm].mean())
    polluted, direct = rows.copy(), pd.read_parquet(data.write_strong_training_text(FOLDER / "strong.parquet"))
    chosen = rows[(rows.split == "train") & ~is_llm].sample(frac=0.05, random_state=0).index
    polluted.loc[chosen, "text"] = direct[direct.label == 1].text.sample(len(chosen), random_state=0).tolist()
    half = rows[~is_llm | (np.random.default_rng(1).random(len(rows)) < 0.5)]
    others = rows[is_llm & (rows.split == "train")].drop(half.index, errors="ignore").assign(pair="", near_copy=False)
    others["text"] = direct[direct.label == 1].text.sample(len(others), random_state=1).tolist()
    variants = {
        "default": (rows,),
        "another-seed": (rows, "seed=1"),
        "rad-plain": (rad, "training.recipe=plain"),
        "rad-mpu": (rad, "training.recipe=plain", "training.loss=mpu"),
        "round-2-only": (rad,),
        "half-of-both-rounds": (half,),
        "half-and-other-generators": (pd.concat([half, others]),),
        "no-source-pairs": (rows, "training.pair_sources=false"),
        "no-hard-negatives": (rows, "training.hard_share=0"),
        "no-short-texts": (rows, "training.short_share=0"),
        "third-at-0.7": (rows[one_temperature],),
        "third-at-all-temperatures": (rows[as_many],),
        "polluted": (polluted,),
    }
    scorers = {
        name: trained(name, some, *SMALL, "training.ngram_weight=0", *more) for name, (some, *more) in variants.items()
    }
    print_table(scorers, scorers["default"])


if __name__ == "__main__":
    with ray_session(Resources(cpus=this_machine().cpus)):
        for part in sys.argv[2:]:
            print(f"\n{part}", flush=True)
            {f.__name__: f for f in (paragraphs, contamination, strong, additions, recipes)}[part]()
