"""The driver's side of the simulation: advance all arms together, and commit each loop."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import pyarrow as pa

from rayrag.corpus.records import Question
from rayrag.errors import StageError
from rayrag.generation.writing import ENOUGH_TO_JUDGE, require_usable
from rayrag.runtime import dashboard
from rayrag.runtime.progress import Progress
from rayrag.runtime.sharding import map_shards
from rayrag.simulation.scoring import human_share
from rayrag.simulation.step import Outcome, System, step
from rayrag.simulation.tables import SCHEMAS, Identities, RunTables

log = logging.getLogger(__name__)


def simulate(system: System, questions: Sequence[Question], tables: RunTables, identities: Identities) -> None:
    config = system.config
    committed = tables.committed()
    progress = Progress("simulate", "loop", config.loops)
    for loop in range(1, config.loops + 1):
        behind = [arm for arm in system.arms if committed.get(arm, 0) < loop]
        if not behind:
            continue
        progress.begin(loop)
        started = time.monotonic()
        histories = {arm: tuple(tables.file("generated", arm, t) for t in range(1, loop)) for arm in behind}
        shards = map_shards(f"loop {loop}", partial(step, system, loop, histories), questions, config.resources.shards)
        outcomes = {arm: _joined([shard[arm] for shard in shards]) for arm in behind}
        _require_usable(system, f"loop {loop}", list(outcomes.values()))
        for arm, outcome in outcomes.items():
            counts: dict[str, Counter[str]] = {"answers": Counter(), "passages": Counter()}
            for (kind, _, status), count in outcome.statuses.items():
                counts[kind][status] += count
            facts = {
                "judged": bool(system.judge and counts["answers"]),
                "seconds": (time.monotonic() - started) / len(behind),
            }
            identity = {"loop": identities.loop, "answers": identities.answers, "arm": identities.arms[arm]}
            tables.commit(arm, loop, outcome.tables, counts | facts | {"identity": identity})
        _announce(loop, outcomes)


def _announce(loop: int, outcomes: Mapping[str, Outcome]) -> None:
    shares = []
    for arm, outcome in outcomes.items():
        dashboard.set_gauge("loop", loop, arm=arm)
        if (share := human_share(outcome.tables["candidates"].to_pandas(), 20)) is not None:
            dashboard.set_gauge("human_at_20", share, arm=arm)
            shares.append(f"{arm} {share:.1%}")
    log.info("  Human@20: %s", ", ".join(shares) or "nothing was kept")


def _joined(outcomes: list[Outcome]) -> Outcome:
    tables = {name: pa.concat_tables(outcome.tables[name] for outcome in outcomes) for name in SCHEMAS}
    return Outcome(tables, sum((outcome.statuses for outcome in outcomes), Counter()))


def _require_usable(system: System, stage: str, outcomes: list[Outcome]) -> None:
    statuses = list(sum((outcome.statuses for outcome in outcomes), Counter()).elements())
    for writer in system.writers:
        require_usable(
            stage, writer.name, (s for kind, name, s in statuses if (kind, name) == ("passages", writer.name))
        )
    if not any(len(outcome.tables["candidates"]) for outcome in outcomes):
        raise StageError(f"{stage}: no question shares a word with the corpus, so nothing is retrieved")
    asked = [row for outcome in outcomes for row in outcome.tables["answers"].to_pylist() if row["em"]]
    unjudged = sum(row["em_llm"] is None for row in asked)
    if system.judge and len(asked) >= ENOUGH_TO_JUDGE and unjudged > len(asked) / 2:
        raise StageError(
            f"{stage}: the judge said neither yes nor no to {unjudged} of {len(asked)} answers. "
            "Check prompts.judge and judge.max_new_tokens, or set judge.generator=null"
        )
