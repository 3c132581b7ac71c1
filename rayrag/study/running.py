"""A command's models, loaded on Ray for as long as it needs them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rayrag.config.schema import Config, ModelConfig
from rayrag.models.pinning import Pinned
from rayrag.runtime.session import ray_session
from rayrag.storage.location import Location
from rayrag.study.readiness import files_for_actors

if TYPE_CHECKING:
    from rayrag.runtime.pool import ModelPool


@contextmanager
def running(
    config: Config, models: Mapping[str, Pinned[ModelConfig]], out: Location, work: str = "work"
) -> Iterator[ModelPool]:
    with ray_session(config.resources):
        from rayrag.runtime.pool import model_pool
        from rayrag.runtime.visibility import require_shared

        require_shared(out, files_for_actors(models))
        with model_pool(config, models, out / work) as pool:
            yield pool
