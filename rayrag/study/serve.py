"""`rayrag serve`: the filter as an HTTP service, until it is stopped."""

import logging
import math
import signal
import socket
import time
from contextlib import suppress

from rayrag.config.schema import Config
from rayrag.detection.card import calibration_status
from rayrag.errors import StageError, UserError
from rayrag.runtime.session import cluster_address, ray_session

log = logging.getLogger(__name__)

_NAME = "rayrag"


def serve(config: Config, host: str, port: int) -> None:
    from rayrag.loopback import is_loopback
    from rayrag.serving.settings import settings_of

    is_joined = bool(cluster_address(config.resources))
    # A cluster's Serve may already be listening, and then keeps its own address.
    needs_key = "this server joins a cluster" if is_joined else None if is_loopback(host) else f"{host} is not loopback"
    settings = settings_of(config, needs_key)
    if not is_joined:
        _require_free(host, port)
    log.info("The detector is %s.", calibration_status(settings.detector.policy, settings.detector.model.config.kind))
    with ray_session(config.resources), suppress(KeyboardInterrupt):
        from ray import serve as ray_serve

        from rayrag.runtime.cluster import cluster_nodes, require_cuda
        from rayrag.serving.application import LOGGING, application

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        nodes, replicas = cluster_nodes(), config.serve.replicas
        require_cuda(nodes)
        cpus, gpus = (sum(getattr(node, kind) for node in nodes) for kind in ("cpus", "gpus"))
        threads = max(1, min(cpus // replicas, *(node.cpus for node in nodes if node.cpus)))
        share = math.floor(100 / math.ceil(replicas / gpus)) / 100 if gpus else 0
        ray_serve.start("HeadOnly", {"host": host, "port": port}, logging_config=LOGGING)
        try:
            try:
                ray_serve.run(application(settings, threads, share), name=_NAME)
            except RuntimeError as error:
                raise StageError(f"the server did not start: {str(error).strip().splitlines()[-1]}") from None
            print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}. Ctrl-C stops it.", flush=True)
            while True:
                time.sleep(3600)
        finally:  # lets running requests finish
            ray_serve.delete(_NAME)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}, port {port}: {error.strerror.partition(' (')[0] if error.strerror else error}"
        ) from None
