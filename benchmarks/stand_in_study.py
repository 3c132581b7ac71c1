"""The study that the overhead benchmarks run: real text, real questions and stand-in models."""

from pathlib import Path

import yaml

from benchmarks.corpora import public_data, question_files
from tests.harness import STAND_INS


def write_study(folder: Path, **changes: object) -> Path:
    """The paper's shape: 800 questions, 100 candidates, 3 generators, 10 loops and 4 arms."""
    settings = {
        "corpus": str(public_data() / "wiki-qa/passages.tsv.xz"),
        "questions": question_files(),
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
