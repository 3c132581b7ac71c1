"""A run's folder, as a report reads it. The run may still be going."""

from functools import cached_property
from typing import Any

import pandas as pd
import yaml

from rayrag.corpus.records import QUESTION
from rayrag.errors import UserError
from rayrag.simulation.tables import RunTables
from rayrag.storage.location import Location

TOP = 20


class StoredRun:
    def __init__(self, name: str, folder: Location, manifest: dict[str, Any]) -> None:
        self.name, self.folder, self.manifest = name, folder, manifest
        self.tables = RunTables(folder)
        if not (committed := self.tables.committed()):
            raise UserError(f"{folder} has no finished loop yet")
        self.config: dict[str, Any] = yaml.safe_load((folder / "config.yaml").read_bytes())
        self.loops = {arm: committed[arm] for arm in (*self.config["arms"], *committed) if arm in committed}
        """The last finished loop of each arm."""
        self.questions = self.tables.questions()
        self.keys = pd.MultiIndex.from_frame(self.questions[QUESTION])

    @property
    def steps(self) -> list[tuple[str, int]]:
        """Every finished loop of every arm."""
        return [(arm, loop) for arm, last in self.loops.items() for loop in range(1, last + 1)]

    @property
    def first_arm(self) -> str:
        """The unfiltered one, if there is one."""
        return "none" if "none" in self.loops else next(iter(self.loops))

    @property
    def depth(self) -> int:
        """How many passages Human@20 can be about."""
        return int(min(TOP, self.config["candidates"]))

    @cached_property
    def generated(self) -> pd.DataFrame:
        return pd.concat((self.tables.read("generated", *step) for step in self.steps), ignore_index=True)

    @cached_property
    def written(self) -> pd.DataFrame:
        """By id. Arms that share an id share its text, generator and mode, but perhaps not its parents."""
        return self.generated.drop_duplicates("passage_id").set_index("passage_id")
