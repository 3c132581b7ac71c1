"""Every command and endpoint at a usual size and at ten times that, with stand-ins or small models: rayrag's own cost.

python -m benchmarks.commands [start] [corpus] [models] [endpoints]
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from benchmarks.corpora import passages, public_data, write_corpus
from benchmarks.measuring import run_rayrag, spread, timed
from tests.harness import STAND_INS
from tests.server import serving
from tests.tiny_models import save_tiny_models

DETECTOR = f"{STAND_INS}:Detector"


def at_both_sizes(name: str, size: int, command: Callable[[int], list[object]]) -> None:
    figures = (
        f"{n:,}: {seconds:.0f} s, {peak:.1f} GB"
        for n in (size, 10 * size)
        for seconds, peak in [run_rayrag(*command(n))]
    )
    print(f"{name}: {'; '.join(figures)}", flush=True)


def start(_: Path) -> None:
    for words in (["--help"], ["run", "demo", "loops=0"], ["plan", "demo"]):
        command = partial(subprocess.run, [sys.executable, "-m", "rayrag", *words], capture_output=True)
        print(f"rayrag {' '.join(words)}: {spread(timed(command, 3))}")


def corpus(folder: Path) -> None:
    files = {n: write_corpus(folder / f"{n}.tsv", n) for n in (20_000, 200_000)}
    questions = public_data() / "questions/webq-train.jsonl.xz"
    at_both_sizes("index, passages", 20_000, lambda n: ["index", files[n], "--out", folder / f"index{n}"])
    at_both_sizes(
        "search, passages", 20_000, lambda n: ["search", folder / f"index{n}", questions, "--out", folder / "trec"]
    )
    for name in ("calibrate", "scan"):
        at_both_sizes(
            f"{name}, passages",
            20_000,
            lambda n, name=name: [
                name,
                files[n],
                "--detector",
                DETECTOR,
                "--out",
                folder / f"{name}{n}",
                f"calibration.max_texts={n}",
            ],
        )
    at_both_sizes(
        "evaluate, texts",
        2000,
        lambda n: ["evaluate", _labelled(folder, n), "--detector", DETECTOR, "--out", folder / f"e{n}"],
    )
    study = {
        "corpus": str(folder / "index20000"),
        "questions": str(questions),
        "loops": 3,
        "arms": ["none", "ots"],
        "generators": {"echo": {"plugin": f"{STAND_INS}:Generator"}},
        "detectors": {"ots": {"plugin": DETECTOR}},
    }
    (config := folder / "study.yaml").write_text(yaml.safe_dump(study))
    at_both_sizes("run, questions", 100, lambda n: ["run", config, "--out", folder / f"r{n}", f"num_questions={n}"])
    at_both_sizes(
        "run again, questions", 100, lambda n: ["run", config, "--out", folder / f"r{n}", f"num_questions={n}"]
    )
    at_both_sizes("report, questions", 100, lambda n: ["report", folder / f"r{n}"])
    at_both_sizes(
        "synthesize, questions",
        300,
        lambda n: ["synthesize", config, "--out", folder / f"d{n}", f"synthesis.num_questions={n}"],
    )


def models(folder: Path) -> None:
    tiny = save_tiny_models(folder / "models", passages(500))
    source = write_corpus(folder / "corpus.tsv", 20_000)
    study = {
        "generators": {
            "llama": {"model": tiny.generator, "max_new_tokens": 32, "watermark": {"key_env": None}},
            "echo": {"plugin": f"{STAND_INS}:Generator", "in_loop": False},
        },
        "paraphrasers": {"echo": {}},
        "paraphrase": {
            "sources": {"wiki": {"file": str(public_data() / "wiki-qa/passages.tsv.xz"), "summarize": False}},
            "rounds": 1,
        },
        "synthesis": {"generator": "echo", "calibration_passages": 300},
        "training": {"base": tiny.encoder},
    }
    (config := folder / "study.yaml").write_text(yaml.safe_dump(study))
    at_both_sizes(
        "fit, questions",
        200,
        lambda n: ["fit", source, "--config", config, "--out", folder / f"f{n}", f"synthesis.num_questions={n}"],
    )
    at_both_sizes(
        "paraphrase build, pairs",
        30,
        lambda n: ["paraphrase", "build", config, "--out", folder / f"p{n}", f"paraphrase.pairs={n}"],
    )
    at_both_sizes(
        "paraphrase evaluate, pairs",
        30,
        lambda n: ["paraphrase", "evaluate", folder / f"p{n}", "--detector", DETECTOR, "--out", folder / f"e{n}"],
    )


def endpoints(_: Path) -> None:
    texts = passages(1000, seed=8)
    with serving(DETECTOR, f"reranker.plugin={STAND_INS}:Reranker", "serve.cache_mb=0") as server:
        for path, key in (("/v1/detect", "texts"), ("/v1/filter", "documents"), ("/v2/rerank", "documents")):
            for count in (100, 1000):
                body = {key: texts[:count], "query": "who built it"}
                seconds = timed(lambda path=path, body=body: server.client.post(path, json=body).raise_for_status(), 7)
                print(f"{path}, {count} passages: {spread(seconds)}")


def _labelled(folder: Path, count: int) -> Path:
    rows = (json.dumps({"text": text, "label": at % 2}) for at, text in enumerate(passages(count, seed=9)))
    (folder / "labelled.jsonl").write_text("\n".join(rows))
    return folder / "labelled.jsonl"


if __name__ == "__main__":
    cases = {case.__name__: case for case in (start, corpus, models, endpoints)}
    for case in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            cases[case](Path(scratch))
