"""What the driver hands to the training workers. It imports neither torch nor transformers."""

from dataclasses import dataclass

from rayrag.config.schema import DetectorConfig, TrainingConfig
from rayrag.storage.location import Location
from rayrag.training.recipe import Batch


@dataclass(frozen=True)
class FineTuning:
    config: TrainingConfig
    base: DetectorConfig
    batches: list[Batch]
    seed: int
    in_bfloat16: bool
    checkpoint_seconds: float
    out: Location
    threads: int = 1
    meeting_place: str | None = None
    """A local folder, where the workers of a single machine find each other without opening a port."""
