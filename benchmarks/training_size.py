"""How the recall of a run's `mixed` detector grows with its training data.

python -m benchmarks.training_size RUN FOLDER [SHARE...]

Each detector learns from a share of the run's LLM passages, with the run's recipe, and gets its 1% threshold from the
run's calibration texts. The test is all that the unfiltered arm wrote, which no detector has influenced.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from benchmarks.measuring import with_workers_allocator
from rayrag import load_detector
from rayrag.cli.main import main as rayrag
from rayrag.config.schema import Resources
from rayrag.metrics.intervals import bootstrap_ratio
from rayrag.report.runs.cells import percent
from rayrag.runtime.session import ray_session


def train(run: Path, folder: Path, share: float) -> Path:
    """A smaller share's passages are among a larger one's."""
    examples, data = pd.read_parquet(run / "data/mixed/examples.parquet"), folder / f"data-{share}"
    written = examples[(examples.split == "train") & (examples.label == "llm")].sample(frac=1, random_state=0)
    data.mkdir(parents=True, exist_ok=True)
    kept = examples.drop(written.index[round(share * len(written)) :]).query("split != 'test'")
    kept.to_parquet(data / "examples.parquet", index=False)
    (data / "manifest.json").write_bytes((run / "data/mixed/manifest.json").read_bytes())
    assert rayrag(["train", str(data), "--config", str(run / "config.yaml"), "--out", str(folder / str(share))]) == 0
    return folder / str(share)


def main(run: Path, folder: Path, shares: list[float]) -> None:
    with ray_session(Resources()):
        detectors = [train(run, folder, share) for share in shares]
    texts = pd.read_parquet(run / "generated").query("arm == 'none'")
    for detector in (*detectors, run / "detectors/mixed"):
        texts["flagged"] = [decision.verdict == "llm" for decision in load_detector(detector).detect(list(texts.text))]
        groups = [("all", texts), *texts.groupby("generator"), *texts.groupby("mode")]
        counts = ((name, rows.groupby("question_id").flagged.agg(["sum", "size"])) for name, rows in groups)
        recalls = "; ".join(f"{name} {percent(bootstrap_ratio(c['sum'], c['size']))}" for name, c in counts)
        trained_on = json.loads((detector / "manifest.json").read_text())["rows"]["positives"]
        print(f"{trained_on:,} LLM passages, recall on {len(texts)}: {recalls}", flush=True)


if __name__ == "__main__":
    with_workers_allocator()
    main(Path(sys.argv[1]), Path(sys.argv[2]), list(map(float, sys.argv[3:])) or [1 / 16, 1 / 4])
