"""A real multi-node Ray with logical GPUs, in a network namespace that has only loopback.

Anywhere else, `ray start --address=127.0.0.1:PORT` probes a public DNS server for the machine's outer address,
and then waits for ever at that address.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.harness import start_rayrag, wait_until

_IS_ROOT = os.geteuid() == 0
UNSHARE = ["unshare", "--net", *([] if _IS_ROOT else ["--map-root-user"])]
_GET = """import os, sys, urllib.request as web
request = web.Request(sys.argv[1], headers={"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"})
sys.stdout.buffer.write(web.urlopen(request).read())"""


def can_isolate():
    tools = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    return tools and not subprocess.run([*UNSHARE, "true"], check=False).returncode


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LocalCluster:
    def __init__(self, home, namespace_pid):
        as_user = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        self.inside = ["nsenter", f"--target={namespace_pid}", "--net", *as_user]
        # Ray's own defaults reach for a public DNS server, the cloud metadata addresses and its usage server.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.home, self.nodes = home, []
        self.address, self.dashboard_port, self.metrics_port = f"127.0.0.1:{free_port()}", free_port(), free_port()
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "HF_HUB_OFFLINE": "1",
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "none",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{self.dashboard_port}",
            "RAY_metrics_report_interval_ms": "1000",
            "RAY_health_check_period_ms": "1000",
            "RAY_TMPDIR": str(home),
        }

    def add_node(self, cpus=1, gpus=0, dashboard=False, prefix=()):
        """The first node is the head. A prefix wraps the node's command."""
        # Nodes that share a temporary folder unpack a job's files over one another's.
        options = [f"--address={self.address}", f"--temp-dir={self.home / str(len(self.nodes))}"]
        if not self.nodes:
            options = [
                "--head",
                f"--port={self.address.split(':')[1]}",
                f"--include-dashboard={dashboard}",
                f"--dashboard-port={self.dashboard_port}",
                f"--metrics-export-port={self.metrics_port}",
                f"--ray-client-server-port={free_port()}",
            ]
        options += [f"--num-cpus={cpus}", f"--num-gpus={gpus}", "--object-store-memory=300000000"]
        options += [f"--dashboard-agent-listen-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
        # `ray start --address` refuses to run in one-machine mode.
        environment = self.environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if self.nodes else "0"}
        log = self.home / f"node-{len(self.nodes)}.log"
        with log.open("w") as output:
            command = [*self.inside, *prefix, "ray", "start", "--block", "--node-ip-address=127.0.0.1", *options]
            node = subprocess.Popen(command, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=output, stderr=output)
        self.nodes.append(node)
        wait_until(lambda: node.poll() is not None or "--block" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node

    def start_rayrag(self, *words):
        return start_rayrag(*words, f"resources.address={self.address}", prefix=self.inside, env=self.environment)

    def kill_node(self, node):
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        node.wait()

    def metrics(self):
        command = [*self.inside, sys.executable, "-c", _GET, f"http://127.0.0.1:{self.metrics_port}/metrics"]
        return subprocess.check_output(command, env=self.environment, text=True)

    def processes(self, title):
        """The cluster's processes whose title has this in it, such as an actor's class."""
        found = []
        for node in (node for node in self.nodes if node.poll() is None):
            for process in psutil.Process(node.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if title in " ".join(process.cmdline()):
                        found.append(process)
        return found


@contextmanager
def local_cluster():
    holder = [*UNSHARE, "sh", "-c", "ip link set lo up && echo up && cat"]
    with (
        # Short, as the path of a Unix socket may have 107 bytes.
        tempfile.TemporaryDirectory(prefix="rr", dir="/tmp", ignore_cleanup_errors=True) as home,
        subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as namespace,
    ):
        assert namespace.stdout.readline() == "up\n", "a network namespace cannot be made here"
        cluster = LocalCluster(Path(home), namespace.pid)
        try:
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                cluster.kill_node(node)
