"""Ray, embedded for one command or joined where a cluster is configured.

Ray reads some of its environment at import, so this module is imported before Ray, and imports it late.
"""

import gc
import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path

import psutil

from rayrag.config.schema import Resources
from rayrag.errors import StageError, UserError, first_line


def cluster_address(resources: Resources) -> str | None:
    """`ray job submit` sets RAY_ADDRESS. A cluster that merely runs on this machine is not joined."""
    address = resources.address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


def prepare_environment(resources: Resources) -> None:
    """Call before the first import of Ray."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not cluster_address(resources) and "ray" not in sys.modules:
        # One machine only: Ray then binds to loopback, and does not probe a public DNS server for its address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ["RAY_AUTH_MODE"] = "token"
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)


@contextmanager
def ray_session(resources: Resources) -> Iterator[None]:
    """A Ray that the calling program has already started is used, and left running."""
    prepare_environment(resources)
    import ray

    if ray.is_initialized():
        # Ray Data's actors keep their CPUs while anything refers to them, such as an earlier failure's traceback.
        if ray.available_resources().get("CPU", 0) < ray.cluster_resources().get("CPU", 0):
            gc.collect()
        _quieten_ray_data()
        yield
        return
    address = cluster_address(resources)
    with _joined(address) if address else _embedded(resources):
        if threading.current_thread() is threading.main_thread():
            # As for Ctrl-C. The handler that Ray has just set would abort, with a native stack trace.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        _quieten_ray_data()
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    if address.startswith(("ray://", "http://", "https://")):
        raise UserError(f"{address} is not a cluster's own address. From outside one, use `ray job submit`")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {first_line(error)}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(resources: Resources) -> Iterator[None]:
    import ray
    from ray._private import ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise UserError("Ray was imported before rayrag could confine it to loopback: call ray.init() yourself")
    loopback = socket.if_indextoname(1)
    workers = {"HOME": str(Path.home()), "GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    resource_tracker.ensure_running()  # or tqdm would start it later, and `_stop` would take it for one of Ray's
    others = set(psutil.Process().children(recursive=True))
    # Ray's head asks the cloud metadata addresses where it runs, unless its HOME holds this file.
    with tempfile.TemporaryDirectory(prefix="rayrag-") as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        try:
            os.environ["HOME"] = home
            try:
                ray.init(
                    "local",
                    num_cpus=resources.cpus,
                    num_gpus=resources.gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    runtime_env={"env_vars": workers},
                )
            except Exception as error:  # Ray's time-outs are of no narrower class
                raise StageError(f"Ray did not start: {first_line(error):.300}") from None
            finally:
                os.environ["HOME"] = workers["HOME"]
            yield
        finally:
            _stop(set(psutil.Process().children(recursive=True)) - others)


def _stop(started: set[psutil.Process]) -> None:
    """A worker in the middle of a model call outlives Ray's own shutdown."""
    import ray

    try:
        ray.shutdown()
    finally:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)


def _quieten_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.raise_original_map_exception = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
