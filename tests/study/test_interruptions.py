"""Each test starts the command in a process of its own, with its own embedded Ray."""

import ipaddress
import os
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.harness import (
    assert_same_results,
    logged_calls,
    logged_inputs,
    logging_to,
    rayrag,
    start_rayrag,
    wait_until,
)

pytestmark = pytest.mark.slow


def all_gone(processes):
    return not psutil.wait_procs(processes, timeout=0)[1] or all(map(is_zombie, processes))


def is_zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_after_kill_9_the_same_command_resumes(study, finished_run, tmp_path, capsys):
    log, run = tmp_path / "log", tmp_path / "run"
    command = ("run", study, "--out", run, *logging_to(log, 0.02), "resources.models.echo.batch_size=10")
    with start_rayrag(*command) as process:
        try:
            wait_until((run / "loops/ots.001.json").exists)
            assert rayrag(*command) == 2
            assert "another rayrag command is writing" in capsys.readouterr().err
            parts = len(list((run / "work").iterdir()))
            wait_until(lambda: len(list((run / "work").iterdir())) > parts + 3)
            started = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    for agent in started:  # Ray's agents try for a minute to report the death, and only then exit
        with suppress(psutil.NoSuchProcess):
            if "Agent" in " ".join(agent.cmdline()):
                agent.kill()
    wait_until(lambda: all_gone(started), 60)
    assert not (run / "metrics.csv").exists()
    (run / "candidates/gone.001.parquet").write_text("a loop of another arm that was never committed")

    assert rayrag(*command) == 0

    assert_same_results(run, finished_run)
    inputs = logged_inputs(log)
    assert len(inputs) - len(set(inputs)) <= 2 * 10  # only what was in flight


@pytest.mark.parametrize(
    ("send", "stop"), [(os.killpg, signal.SIGINT), pytest.param(os.kill, signal.SIGTERM, marks=pytest.mark.long)]
)
def test_ray_listens_on_loopback_and_a_stop_leaves_no_process(study, tmp_path, send, stop):
    log = tmp_path / "log"
    with start_rayrag("run", study, "--out", tmp_path / "run", *logging_to(log, 60), process_group=0) as process:
        try:
            wait_until(lambda: any(call["model"] == "Generator" for call in logged_calls(log)))
            driver = psutil.Process(process.pid)
            started = driver.children(recursive=True)
            sockets = [s for p in [driver, *started] if not is_zombie(p) for s in p.net_connections()]
        finally:
            send(process.pid, stop)
        output = process.communicate(timeout=60)[0]

    addresses = [ipaddress.ip_address(s.laddr.ip) for s in sockets if s.status == psutil.CONN_LISTEN]
    assert addresses and all((getattr(a, "ipv4_mapped", None) or a).is_loopback for a in addresses)
    assert process.returncode == 130 and "Traceback" not in output
    wait_until(lambda: all_gone(started), 10)


@pytest.mark.long
def test_a_study_with_real_architectures_sends_no_packet_off_the_machine(study, tiny_models, tmp_path):
    if not shutil.which("ip") or subprocess.run(["unshare", "-n", "true"], check=False).returncode:
        pytest.skip("needs iproute2, and the right to make a network namespace")
    # Where only loopback exists, the kernel counts each packet for anywhere else as having no route.
    script = 'ip link set lo up && "$@" && cat /proc/net/snmp /proc/net/snmp6'
    settings = [
        "loops=2",
        "arms=ots,rad",
        f"reranker={{plugin: null, model: {tiny_models.reranker}}}",
        f"detectors.ots={{plugin: null, model: {tiny_models.detector}}}",
        f"generators.llama={{model: {tiny_models.generator}, max_new_tokens: 20}}",
        f"training={{base: {tiny_models.encoder}, target_fpr: 0.1}}",
        "synthesis={generator: echo, num_questions: 40, calibration_passages: 30}",
        "resources.train_workers=2",
    ]
    process = start_rayrag(
        "run", study, "--out", tmp_path, *settings, prefix=["unshare", "-n", "sh", "-c", script, "sh"]
    )
    output = process.communicate(timeout=600)[0]

    assert process.returncode == 0, output
    lines = [line.split() for line in output.splitlines() if line.strip()]
    names, values = (line for line in lines if line[0] == "Ip:")
    assert values[names.index("OutNoRoutes")] == "0"
    assert all(line[1] == "0" for line in lines if line[0] == "Ip6OutNoRoutes")
    assert "Table 1" in output and "rad: calibrated for 10% FPR" in output
