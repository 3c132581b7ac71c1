"""The paper's further experiments."""

from pathlib import Path

import pandas as pd
import pytest

from rayrag.config.loading import load_config
from tests.harness import STAND_INS, rayrag

JOBS = Path(__file__).parents[2] / "jobs"
EXPERIMENTS = sorted(file.stem for pattern in ("table-*", "figure-*") for file in JOBS.glob(pattern))


def test_an_experiment_has_the_papers_scale_or_that_of_another_base():
    paper, demo = map(load_config, ("paper", "demo"))
    for name in EXPERIMENTS:
        full, small = (load_config(str(JOBS / f"{name}.yaml"), settings) for settings in ([], ["extends=demo"]))
        assert (full.corpus, full.generators) == (paper.corpus, paper.generators)
        assert (small.corpus, small.generators) == (demo.corpus, demo.generators)
        assert (small.arms, small.generation.modes) == (full.arms, full.generation.modes)
    assert len(EXPERIMENTS) == 10


@pytest.mark.long
def test_each_experiment_runs_in_miniature_and_they_make_one_report(study, tiny_models, tmp_path):
    small = [
        *(
            f"extends={study}",
            "loops=2",
            "num_questions=4",
            "candidates=8",
            f"generators.other.plugin={STAND_INS}:Generator",
        ),
        "synthesis={num_questions: 60, calibration_passages: 40}",
        f"training={{base: {tiny_models.encoder}, recipe: plain, use_question: true, target_fpr: null}}",
    ]
    dense = f"retriever={{plugin: '{STAND_INS}:Encoder', kind: dense, model: null}}"
    own = {
        "table-5-detectors": [f"detectors.{arm}-fast.model={tiny_models.generator}" for arm in ("ft", "rad")],
        "figure-6-likelihoods": [f"likelihoods.opt.model={tiny_models.generator}", "likelihoods.qwen3=null"],
        "figure-8-bge": [dense],
        "figure-8-monot5": [dense, "reranker={model: google-t5/t5-small, plugin: null}"],
    }
    for name in EXPERIMENTS:
        assert rayrag("run", JOBS / f"{name}.yaml", "--out", tmp_path / name, *small, *own.get(name, [])) == 0
    assert rayrag("report", *(tmp_path / name for name in EXPERIMENTS), "--out", tmp_path / "all") == 0
    last = pd.read_csv(tmp_path / "all/report/tables/last-loop.csv").groupby("run").arm.unique()
    assert {name: list(arms) for name, arms in last.items()} == {
        name: load_config(str(JOBS / f"{name}.yaml")).arms for name in EXPERIMENTS
    }
