"""Running commands, and reading what they wrote."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from rayrag.cli.main import main

STAND_INS = Path(__file__).parent / "stand_ins.py"
TABLES = ("candidates", "answers", "generated")


def rayrag(*words):
    return main([str(word) for word in words])


def start_rayrag(*words, prefix=(), **options):
    """In a process of its own, as a user runs it."""
    command = [*prefix, sys.executable, "-m", "rayrag", *map(str, words)]
    # A test run that was started in the background would hand down an ignored Ctrl-C.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def logging_to(log, seconds_per_input=0.0):
    """Settings that make the stand-ins of the `study` fixture log their inputs."""
    models = ("reranker", "generators.echo", "detectors.ots")
    slow = f"generators.echo.options.seconds_per_input={seconds_per_input}"
    return [*(f"{model}.options.log={log}" for model in models), slow]


def logged_calls(log):
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line) for line in lines]


def logged_inputs(log):
    return [json.dumps([call["model"], item]) for call in logged_calls(log) for item in call["inputs"]]


def assert_same_results(run, other):
    for table in TABLES:
        pd.testing.assert_frame_equal(pd.read_parquet(run / table), pd.read_parquet(other / table))
    assert (run / "metrics.csv").read_text() == (other / "metrics.csv").read_text()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.05)
    return value
