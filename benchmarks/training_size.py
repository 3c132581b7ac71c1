"""How the recall of a run's `mixed` detector grows with its training data.

python -m benchmarks.training_size RUN FOLDER [SHARE...]

Each detector learns from a share of the run's LLM passages, with the run's recipe. All get their 1% threshold from the
same calibration texts, and are tested on the same held-out documents.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from rayrag.cli.main import main as rayrag
from rayrag.config.schema import Resources
from rayrag.detection.card import summary
from rayrag.runtime.session import ray_session


def train(run: Path, folder: Path, share: float) -> Path:
    """A smaller share's passages are among a larger one's."""
    examples, data = pd.read_parquet(run / "data/mixed/examples.parquet"), folder / f"data-{share}"
    written = examples[(examples.split == "train") & (examples.label == "llm")].sample(frac=1, random_state=0)
    data.mkdir(parents=True, exist_ok=True)
    examples.drop(written.index[round(share * len(written)) :]).to_parquet(data / "examples.parquet", index=False)
    (data / "manifest.json").write_bytes((run / "data/mixed/manifest.json").read_bytes())
    assert rayrag(["train", str(data), "--config", str(run / "config.yaml"), "--out", str(folder / str(share))]) == 0
    return folder / str(share)


def main(run: Path, folder: Path, shares: list[float]) -> None:
    with ray_session(Resources()):
        detectors = [train(run, folder, share) for share in shares]
    for detector in (*detectors, run / "detectors/mixed"):
        record = json.loads((detector / "detector.json").read_text())
        print(f"{record['origin']['recipe']}: {summary(record)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), list(map(float, sys.argv[3:])) or [1 / 16, 1 / 4])
