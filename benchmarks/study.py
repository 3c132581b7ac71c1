"""The whole study in the paper's shape, with small real models and few questions, beside the paper's way.

python -m benchmarks.study [QUESTIONS]

rayrag runs all 10 loops. What recomputes every loop takes as long for each, so it is timed on fewer and scaled.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
import yaml

from benchmarks.corpora import public_data
from benchmarks.measuring import keep_counts, report, run_rayrag, timed, with_workers_allocator
from benchmarks.papers_way import Script
from benchmarks.stages import DETECTOR, GENERATOR, RERANKER
from rayrag.corpus.records import Passage, passages_of
from rayrag.models.precision import cpu_dtype
from rayrag.storage.location import Location

ARMS, LOOPS = ["none", "ots", "ft", "rad"], 10


def main(num_questions: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        detectors = {"ots": DETECTOR, "ft": _variant(folder / "ft", -1), "rad": _variant(folder / "rad", -2)}
        config, run = _config(folder, detectors, num_questions), folder / "run"
        ours = run_rayrag("run", config, "--out", run)[0]
        again = run_rayrag("run", config, "--out", run)[0]
        manifest = json.loads((run / "manifest.json").read_text())
        keep_counts("study", manifest["model_calls"])
        print(f"Running it again takes {again:.1f} s. Seconds by stage: {manifest['seconds']}")
        for name, calls in manifest["model_calls"].items():
            print(f"  {name}: {calls['computed']:,} of {calls['requested']:,} computed, in {calls['seconds']:.0f} s")

        afresh = run_rayrag("run", config, "--out", folder / "afresh", "reuse=false", "loops=2")[0]
        second = sum(json.loads(file.read_text())["seconds"] for file in folder.glob("afresh/loops/*.002.json"))
        seconds = {"rayrag": [ours], "reuse=false, scaled from 2 loops": [afresh + (LOOPS - 2) * second]}
        remarks = []
        for name, dtype in (("the paper's way", None), ("the same at its best", cpu_dtype())):
            loop, remark = _last_loop(Script(GENERATOR, RERANKER, detectors, dtype), run)
            seconds[f"{name}, scaled from the last loop"] = [LOOPS * loop]
            remarks.append(f"With {name}, {remark}")
        report(f"{len(ARMS)} arms, {LOOPS} loops, {num_questions} questions", seconds, " ".join(remarks))


def _variant(folder: Path, shift: float) -> str:
    """In place of a trained detector: the same size, and other verdicts. Training is timed by `benchmarks.stages`."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(DETECTOR)
    model.classifier.out_proj.bias.data[0] += shift
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(DETECTOR).save_pretrained(folder)
    return str(folder)


def _config(folder: Path, detectors: dict[str, str], num_questions: int) -> Path:
    # The dtypes are the defaults: float32 for a published detector, and the hardware's for one that rayrag trained.
    trained = {arm: {"model": detectors[arm], "dtype": cpu_dtype(), "data": None} for arm in ("ft", "rad")}
    settings = {
        "corpus": str(public_data() / "wiki-qa/passages.tsv.xz"),
        "questions": str(public_data() / "sos/nq-test-sample-200.jsonl"),
        "num_questions": num_questions,
        "arms": ARMS,
        "reranker": {"model": RERANKER},
        "generators": {"smol": {"model": GENERATOR}},
        "detectors": trained,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(settings))
    return folder / "study.yaml"


def _last_loop(script: Script, run: Path) -> tuple[float, str]:
    """On the passages that rayrag generated in the loops before it. Rebuilding the index is not counted: so few
    questions would bear a cost that the paper spreads over 800."""
    human = [p for file in Location.of(run / "index/passages").files() for p in passages_of(file.read_table())]
    questions = pd.read_parquet(run / "questions.parquet")
    generated = pd.read_parquet(run / "generated").query(f"loop < {LOOPS}")
    last = pd.read_parquet(run / "candidates").query(f"loop == {LOOPS}").set_index(["arm", "question_id"]).sort_index()
    torch.manual_seed(0)
    seconds, overlaps, equal = 0.0, [], []
    for arm in ARMS:
        corpus = human + [Passage(row.passage_id, row.text) for row in generated[generated.arm == arm].itertuples()]
        rankings = []
        seconds += timed(
            partial(
                lambda *inputs, into: into.extend(script.loop(*inputs)),
                arm,
                corpus,
                list(questions.question),
                into=rankings,
            )
        )[0]
        for name, theirs in zip(questions.question_id, rankings, strict=True):
            ours = last.loc[arm, name].sort_values("rank").set_index("passage_id").kept
            overlaps.append(len({*ours[ours].index[:5]} & {*[p for p, kept in theirs if kept][:5]}) / 5)
            equal += [ours[passage] == kept for passage, kept in theirs if passage in ours and arm != "none"]
    return (
        seconds - script.indexing,
        f"{np.mean(overlaps):.0%} of the contexts and {np.mean(equal):.1%} of the verdicts are the same.",
    )


if __name__ == "__main__":
    with_workers_allocator()
    transformers.logging.set_verbosity_error()
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
