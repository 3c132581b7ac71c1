"""A real Ray of several nodes on loopback. Its GPUs are logical, so the models run on the CPU."""

import json
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.harness import STAND_INS, assert_same_results, logged_calls, logging_to, wait_until
from tests.local_cluster import can_isolate, local_cluster

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
CARDS = "resources.gpu_memory_gb=24"


@pytest.fixture(scope="module")
def cluster():
    if not can_isolate():
        pytest.skip("needs iproute2, and the right to make a network namespace")
    with local_cluster() as cluster:
        cluster.add_node(dashboard=True)
        cluster.add_node(gpus=1)
        yield cluster


def start(cluster, *words):
    return cluster.start_rayrag(*words, CARDS)


@pytest.mark.long
def test_a_submitted_job_finishes_and_its_metrics_reach_rays_endpoint(cluster, study, finished_run, tmp_path):
    command = [
        *cluster.inside,
        ROOT / "jobs/submit.sh",
        "run",
        study,
        "--out",
        tmp_path / "run",
        CARDS,
        *logging_to(tmp_path / "log", 0.03),
    ]
    job = subprocess.Popen(command, cwd=tmp_path, env=cluster.environment, stdout=subprocess.PIPE, text=True)
    wanted = set(re.findall(r"ray_rayrag_\w+", (ROOT / "cluster/grafana.json").read_text()))

    def unseen():
        time.sleep(0.5)
        wanted.difference_update(re.findall(r"^ray_rayrag_\w+", cluster.metrics(), re.MULTILINE))
        return wanted

    wait_until(lambda: not unseen() or job.poll() is not None, 300)
    output = job.communicate(timeout=300)[0]

    assert job.returncode == 0 and "Table 1" in output, output
    assert not wanted
    assert_same_results(tmp_path / "run", finished_run)
    [upload] = cluster.home.glob("ray/session_latest/runtime_resources/working_dir_files/*/")
    assert {path.name for path in upload.iterdir()} == {"rayrag", "jobs"}


@pytest.mark.long
def test_killing_a_generator_the_retriever_a_node_and_the_driver_changes_no_result(
    cluster, study, finished_run, tmp_path
):
    doomed = cluster.add_node(gpus=1)
    log, run = tmp_path / "log", tmp_path / "run"
    command = ("run", study, "--out", run, *logging_to(log, 0.15), "resources.models.echo.batch_size=8")

    def next_generating(on=lambda pid: True):
        """The pid of a generator that has just begun a batch."""
        seen = len(logged_calls(log))
        return wait_until(
            lambda: [c["pid"] for c in logged_calls(log)[seen:] if c["model"] == "Generator" and on(c["pid"])]
        )[-1]

    with start(cluster, *command) as driver:
        try:
            psutil.Process(next_generating()).kill()
            wait_until((run / "loops/ots.001.json").exists)
            next_generating()
            [retriever] = cluster.processes("CorpusActor")
            retriever.kill()
            next_generating(on=lambda pid: doomed.pid in [parent.pid for parent in psutil.Process(pid).parents()])
            cluster.kill_node(doomed)
            wait_until((run / "loops/ots.002.json").exists)
            next_generating()
            assert driver.poll() is None
        finally:
            driver.kill()
    assert not (run / "loops/ots.003.json").exists()

    resumed = start(cluster, *command)
    output = resumed.communicate(timeout=300)[0]
    assert resumed.returncode == 0, output
    assert_same_results(run, finished_run)


@pytest.mark.long
def test_a_dense_study_embeds_and_searches_on_gpus_and_then_frees_them(cluster, study, tmp_path):
    dense = ("retriever.kind=dense", f"retriever.plugin={STAND_INS}:Encoder", "arms=none", "loops=1")
    driver = start(cluster, "run", study, "--out", tmp_path, *dense)
    output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0 and "Table 1" in output, output


@pytest.mark.long
def test_models_that_do_not_fit_together_take_turns(cluster, study, tmp_path):
    budgets = "resources.models={echo: {memory_gb: 20}, reranker: {memory_gb: 20}}"
    driver = start(
        cluster, "run", study, "--out", tmp_path / "run", "loops=2", "arms=none", budgets, *logging_to(tmp_path / "log")
    )
    output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    turns = list(dict.fromkeys((call["model"], call["pid"]) for call in logged_calls(tmp_path / "log")))
    assert [model for model, _ in turns] == ["Reranker", "Generator"] * 2


@pytest.mark.long
def test_a_cluster_that_is_too_small_is_refused_and_a_stall_has_its_reason(cluster, study, tmp_path):
    small = start(cluster, "run", study, "--out", tmp_path / "small", "resources.models.echo.memory_gb=40")
    assert "echo needs 40 GB on 1 GPU" in small.communicate(timeout=120)[0] and small.returncode == 2

    slow = ("reranker=null", "arms=none", "generators.echo.options.seconds_per_input=60", "resources.stall_minutes=0.2")
    stalled = start(cluster, "run", study, "--out", tmp_path / "stalled", *slow)
    output = stalled.communicate(timeout=120)[0]
    assert "no model call finished in 0.2 minutes" in output and "running echo" in output and stalled.returncode == 1


def test_an_output_folder_that_a_node_cannot_see_is_refused(cluster, study, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("needs the right to make a mount namespace")
    blind = cluster.add_node(prefix=["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "sh"])
    try:
        driver = start(cluster, "run", study, "--out", tmp_path / "run")
        assert "cannot see --out" in driver.communicate(timeout=120)[0] and driver.returncode == 2
        assert not json.loads((tmp_path / "run/manifest.json").read_text())["loops"]
    finally:
        cluster.kill_node(blind)
