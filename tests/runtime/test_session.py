import subprocess
import sys

FAILING_START = """
import sys
from rayrag.config.schema import Resources
from rayrag.runtime.session import prepare_environment
prepare_environment(Resources())
import ray
def fail(*_, **__):
    raise Exception("The current node timed out during startup.")
ray.init = fail
from rayrag.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def test_a_ray_that_does_not_start_is_named_in_a_line(tmp_path):
    (corpus := tmp_path / "a.txt").write_text("Some text.")
    command = [sys.executable, "-c", FAILING_START, "index", corpus, "--out", tmp_path / "index"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "rayrag: Ray did not start: The current node timed out during startup.\n",
    )
