"""A real multi-node Ray on loopback, with logical GPUs."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.harness import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class LocalCluster:
    def __init__(self, home):
        # Ray's own defaults reach for a public DNS server, the cloud metadata addresses and its usage server.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.home, self.nodes = home, []
        self.address, self.dashboard_port, self.metrics_port = f"127.0.0.1:{free_port()}", free_port(), free_port()
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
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
        # `ray start --address` refuses to run in one-machine mode, but with an address given it probes none.
        environment = self.environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if self.nodes else "0"}
        log = self.home / f"node-{len(self.nodes)}.log"
        with log.open("w") as output:
            command = [*prefix, "ray", "start", "--block", "--node-ip-address=127.0.0.1", *options]
            node = subprocess.Popen(command, env=environment | {"PYTHONUNBUFFERED": "1"}, stdout=output, stderr=output)
        self.nodes.append(node)
        wait_until(lambda: node.poll() is not None or "--block" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node

    def kill_node(self, node):
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        node.wait()

    def metrics(self):
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.metrics_port}/metrics", headers=token)
        with urllib.request.urlopen(request) as reply:
            return reply.read().decode()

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
    # Short, as the path of a Unix socket may have 107 bytes.
    with tempfile.TemporaryDirectory(prefix="rr", dir="/tmp", ignore_cleanup_errors=True) as home:
        cluster = LocalCluster(Path(home))
        try:
            yield cluster
        finally:
            for node in reversed(cluster.nodes):
                cluster.kill_node(node)
