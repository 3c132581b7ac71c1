"""`rayrag serve` in a process of its own."""

import os
import signal
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import psutil

from tests.harness import start_rayrag, wait_until
from tests.local_cluster import free_port


@contextmanager
def serving(detector, *settings, key=None, **environment):
    """After the block, `output` has all that it printed."""
    port = free_port()
    variables = os.environ | environment | {"RAYRAG_API_KEY": key or ""}
    process = start_rayrag("serve", "--detector", detector, "--port", port, *settings, env=variables)
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {key}"} if key else {}
    server = SimpleNamespace(url=url, process=process, client=httpx.Client(base_url=url, headers=headers, timeout=90))
    server.family = lambda: psutil.Process(process.pid).children(recursive=True)
    server.replicas = lambda: [p for p in server.family() if _title(p).startswith("ray::ServeReplica:rayrag:filter")]
    try:
        lines = []
        while not lines or not lines[-1].startswith("Serving on"):
            lines.append(process.stdout.readline())
            assert lines[-1], "".join(lines)
        wait_until(lambda: server.client.get("/health").is_success)
        yield server
    finally:
        process.send_signal(signal.SIGTERM)
        server.output = "".join(lines) + process.communicate(timeout=90)[0]


def _title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""
