"""The study that the overhead benchmarks run: real text, real questions and stand-in models."""

import os
import sys
from pathlib import Path

import yaml

from tests.harness import STAND_INS

DATASETS = ("nq", "webq", "tqa", "pop")


def write_study(folder: Path, **changes: object) -> Path:
    """The paper's shape: 800 questions, 100 candidates, 3 generators, 10 loops and 4 arms."""
    if not os.environ.get("RAYRAG_TEST_DATA"):
        sys.exit("Set RAYRAG_TEST_DATA to a folder with wiki-qa/ and sos/; docs/performance.md describes them.")
    data = Path(os.environ["RAYRAG_TEST_DATA"]).absolute()
    settings = {
        "corpus": str(data / "wiki-qa/passages.tsv.xz"),
        "questions": {name: str(data / f"sos/{name}-test-sample-200.jsonl") for name in DATASETS},
        "arms": ["none", "first", "second", "third"],
        "reranker": {"plugin": f"{STAND_INS}:Reranker"},
        "generators": {name: {"plugin": f"{STAND_INS}:Generator"} for name in "abc"},
        "judge": {"generator": "a"},
        # Each has options of its own, so that they share no stored score, and a threshold, so that arms differ.
        "detectors": {
            name: {"plugin": f"{STAND_INS}:Detector", "options": {"name": name}, "threshold": threshold}
            for name, threshold in (("first", 0.45), ("second", 0.5), ("third", 0.54))
        },
    }
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump(settings | changes))
    return file
