"""rayrag's own time and memory at the paper's row counts, with models that take next to none.

python -m benchmarks.overhead
"""

import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measuring import keep_counts, run_rayrag
from benchmarks.stand_in_study import write_study
from tests.local_cluster import local_cluster


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, local_cluster() as cluster:
        folder = Path(scratch)
        cluster.add_node()
        cluster.add_node(gpus=1)
        started, peak = time.monotonic(), 0
        settings = "resources.gpu_memory_gb=80", "report=false"
        driver = cluster.start_rayrag("run", write_study(folder), "--out", folder / "run", *settings)
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, psutil.Process(driver.pid).memory_info().rss)
            time.sleep(0.1)
        seconds = time.monotonic() - started
        print(driver.communicate()[0].partition("Table 1")[0])
        manifest = json.loads((folder / "run/manifest.json").read_text())
        report = run_rayrag("report", folder / "run")
        page = (folder / "run/report.html").stat().st_size
    keep_counts("overhead", manifest["model_calls"])
    print(f"rows: {manifest['rows']}")
    for name, calls in manifest["model_calls"].items():
        print(f"{name}: {calls['computed']:,} of {calls['requested']:,} inputs computed")
    print(f"the whole command, stand-ins included: {seconds:.0f} s; the driver's peak memory: {peak / 2**30:.2f} GB")
    print(f"then `rayrag report`: {report[0]:.0f} s and {report[1]:.2f} GB, for a page of {page / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
