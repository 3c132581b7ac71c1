"""Batches side by side on a CPU. Cores that share one batch wait for each other, and for Python, at every operation."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_MOST_TEAMS = 8  # each holds one batch's activations
_BATCHES_PER_TEAM = 3  # with fewer, the last batch keeps the others waiting for too long


def team_count(models: Sequence[Any], at_most: int) -> int:
    """Into how many equal teams the cores divide, to run these models at once."""
    if at_most < 2 or any(model.device.type != "cpu" or _changes_as_it_runs(model) for model in models):
        return 1
    return max(count for count in range(1, min(at_most, _MOST_TEAMS) + 1) if torch.get_num_threads() % count == 0)


def in_teams[Batch, Result](
    models: Sequence[Any], work: Callable[[Batch], Result], batches: Sequence[Batch], teams: int | None = None
) -> list[Result]:
    """`work` for each batch, in order and without gradients."""
    teams = teams or team_count(models, len(batches) // _BATCHES_PER_TEAM)
    infer, cores = torch.inference_mode()(work), torch.get_num_threads()
    if teams == 1:
        return list(map(infer, batches))
    try:
        with ThreadPoolExecutor(teams, initializer=torch.set_num_threads, initargs=(cores // teams,)) as threads:
            return list(threads.map(infer, batches))
    finally:
        torch.set_num_threads(cores)  # a thread's setting is also the default of those that start later


def _changes_as_it_runs(model: Any) -> bool:
    """Some rotary embeddings rewrite their frequencies for each input's length. A model's own code may do anything."""
    ropes = " ".join(str(getattr(layer, "rope_type", "")) for layer in model.modules())
    return "dynamic" in ropes or "longrope" in ropes or not type(model).__module__.startswith("transformers.models.")
