"""The driver's handle on the models of one command."""

import logging
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from rayrag.config.schema import (
    Config,
    DetectorConfig,
    GeneratorConfig,
    ModelConfig,
    RerankerConfig,
    RetrieverConfig,
)
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.models.pinning import Pinned
from rayrag.models.secrets import secrets_of
from rayrag.runtime.broker import Broker, Tally
from rayrag.runtime.cluster import cluster_nodes, on_node, require_cuda
from rayrag.runtime.failures import own_errors
from rayrag.runtime.model_actor import ModelSpec
from rayrag.runtime.needs import common_dtype, needs_of
from rayrag.runtime.placement import place
from rayrag.runtime.progress import HEARTBEAT_SECONDS
from rayrag.runtime.proxies import RemoteDetector, RemoteEncoder, RemoteGenerator, RemoteReranker
from rayrag.storage.location import Location

log = logging.getLogger(__name__)

# Inputs per call, by (is a generator, on GPUs). A call is what a crash can lose, so it takes under a minute.
_BATCH_SIZES = {(True, False): 64, (True, True): 256, (False, False): 128, (False, True): 4096}


class ModelPool:
    def __init__(self, config: Config, models: Mapping[str, Pinned[ModelConfig]], work: Location) -> None:
        """`models` sizes each name's place. A detector that is yet to be trained is sized by its base."""
        self._config = config
        self.nodes = cluster_nodes()
        self.on_gpus = any(node.gpus for node in self.nodes)
        self.dtype = common_dtype(self.nodes)
        needs = needs_of(models, config.resources, self.dtype)
        if lacks := place(needs, self.nodes, config.resources.gpu_memory_gb).lacks:
            raise UserError(f"not enough hardware: {'; '.join(lacks)}")
        require_cuda(self.nodes)
        borrowed = [Location.of(config.reuse_from) / "work"] if config.reuse_from else []
        # On the driver's node, so that the two fail together and a new driver finds one writer only.
        options = {"num_cpus": 0, "scheduling_strategy": on_node(), "max_concurrency": 10_000}
        self._broker = ray.remote(Broker).options(name="broker", namespace=uuid.uuid4().hex, **options).remote()
        stores = [work, *borrowed] if config.reuse else []
        with own_errors():
            ray.get(self._broker.start.remote(stores, needs, self.nodes, config.resources))

    def encoder(self, model: Pinned[RetrieverConfig]) -> RemoteEncoder:
        return RemoteEncoder(*self._proxy("encoder", model))

    def reranker(self, model: Pinned[RerankerConfig]) -> RemoteReranker:
        return RemoteReranker(*self._proxy("reranker", model))

    def detector(self, name: str, model: Pinned[DetectorConfig]) -> RemoteDetector:
        return RemoteDetector(*self._proxy(name, model))

    def generator(self, name: str, model: Pinned[GeneratorConfig]) -> RemoteGenerator:
        return RemoteGenerator(*self._proxy(name, model))

    def tallies(self) -> dict[str, Tally]:
        """Empty when the broker is gone: that failure reaches the driver through its callers."""
        try:
            return dict(ray.get(self._broker.tallies.remote(), timeout=10))
        except RayError:
            return {}

    def backlog(self) -> list[str]:
        try:
            return list(ray.get(self._broker.backlog.remote(), timeout=10))
        except RayError:
            return []

    def release_gpus(self) -> None:
        if self.on_gpus:
            ray.get(self._broker.release.remote())

    def close(self) -> None:
        with suppress(RayError):
            ray.get(self._broker.release.remote(), timeout=10)
        ray.kill(self._broker)

    def _proxy(self, name: str, model: Pinned[ModelConfig]) -> tuple[Any, ModelSpec, bool]:
        config, identity = model.config, model.identity
        if identity.get("dtype") == "auto":
            config, identity = replace(config, dtype=self.dtype), identity | {"dtype": self.dtype}
        stated = self._config.resources.of(name)
        batch_size = _BATCH_SIZES[isinstance(config, GeneratorConfig), self.on_gpus]
        if isinstance(config, GeneratorConfig) and config.uses("openai"):
            batch_size = 8 * stated.concurrency
        key = fingerprint(type(config).__name__, identity)
        spec = ModelSpec(name, config, key, stated.batch_size or batch_size, stated.concurrency, secrets_of(config))
        return self._broker, spec, self._config.reuse


@contextmanager
def model_pool(config: Config, models: Mapping[str, Pinned[ModelConfig]], work: Location) -> Iterator[ModelPool]:
    pool = ModelPool(config, models, work)
    done = threading.Event()
    reporter = threading.Thread(target=_report, args=(pool, done), daemon=True)
    reporter.start()
    try:
        yield pool
    finally:
        done.set()
        pool.close()
        reporter.join()


def _report(pool: ModelPool, done: threading.Event) -> None:
    while not done.wait(HEARTBEAT_SECONDS):
        if waiting := pool.backlog():
            log.info("  %s", ". ".join(waiting))
