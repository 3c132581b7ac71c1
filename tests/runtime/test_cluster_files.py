import shlex
import subprocess
import sys
from pathlib import Path

import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from rayrag.config.loading import load_config

ROOT = Path(__file__).parents[2]


def test_the_scripts_pass_shellcheck():
    scripts = [ROOT / name for name in ("jobs/submit.sh", "cluster/slurm.sh", ".ci/run")]
    scripts += ROOT.glob("examples/*/*.sh")
    check = subprocess.run([Path(sys.executable).parent / "shellcheck", *scripts], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout


def test_the_launcher_file_fits_rays_schema_and_keeps_the_dashboard_private():
    launcher = yaml.safe_load((ROOT / "cluster/a800.yaml").read_text())
    validate_config(prepare_config(launcher))  # as `ray up` does before it connects
    assert "--dashboard-host=127.0.0.1" in launcher["head_start_ray_commands"][-1]


def test_the_rayjob_runs_a_preset_on_the_installed_ray_with_a_token():
    import ray

    job = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    assert load_config(shlex.split(job["entrypoint"])[4]).loops == 10
    assert (cluster["authOptions"]["mode"], cluster["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")
    assert (
        cluster["rayVersion"] == ray.__version__
        and f"ray=={ray.__version__}" in (ROOT / "cluster/Dockerfile").read_text()
    )
