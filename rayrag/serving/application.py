"""The Ray Serve application, for `rayrag serve` and for a RayService."""

from dataclasses import replace
from typing import Any

from ray import serve

from rayrag.config.loading import load_config
from rayrag.errors import UserError
from rayrag.runtime.workers import worker_environment
from rayrag.serving.meter import Meter
from rayrag.serving.replica import Replica
from rayrag.serving.settings import Settings, settings_of

_SPARE_PLACES = 16  # so that a full replica still answers /health, and refuses the rest with 429
LOGGING = {"enable_access_log": False, "log_level": "WARNING"}


def application(settings: Settings, threads: int, gpus: float) -> Any:
    """Each replica gets `threads` and a share of `gpus`."""
    limits = settings.serve
    meter = serve.deployment(Meter, name="meter", ray_actor_options={"num_cpus": 0}, logging_config=LOGGING)
    replica = serve.deployment(
        Replica,
        name="filter",
        num_replicas=limits.replicas,
        max_ongoing_requests=limits.max_requests + _SPARE_PLACES,
        max_queued_requests=limits.max_requests,
        health_check_period_s=2,
        health_check_timeout_s=max(60, limits.timeout_seconds),
        graceful_shutdown_wait_loop_s=0.2,
        logging_config=LOGGING,
        ray_actor_options={
            "num_cpus": 0,
            "num_gpus": gpus,
            "runtime_env": {"env_vars": worker_environment(bool(gpus))},
        },
    )
    light = replace(settings, detector=settings.detector.for_workers())
    return replica.bind(light, threads, bool(gpus), meter.options(graceful_shutdown_wait_loop_s=0.2).bind())


def build(arguments: dict[str, Any]) -> Any:
    """A RayService's `import_path`. Its `args` are `detector`, `threads`, `gpus`, and `settings` as key=value."""
    if unknown := arguments.keys() - {"detector", "threads", "gpus", "settings"}:
        raise UserError(f"args takes detector, threads, gpus and settings, and not {min(unknown)}")
    config = load_config(None, arguments.get("settings", ()), arguments.get("detector"))
    settings = settings_of(config, "a RayService listens on every address")
    return application(settings, int(arguments.get("threads", 4)), float(arguments.get("gpus", 0)))
