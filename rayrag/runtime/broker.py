"""The actor through which every model call passes.

It answers from the work store, merges the rest of all callers' inputs into batches for the lanes, and is
the store's only writer. A batch whose actor or node dies goes back into the queue.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ray.exceptions import RayError, RayTaskError

from rayrag.config.schema import GeneratorConfig, Resources
from rayrag.errors import RayragError, StageError, first_line
from rayrag.runtime import dashboard
from rayrag.runtime.cluster import cluster_nodes, live_nodes
from rayrag.runtime.hardware import Node
from rayrag.runtime.lane_runner import LaneRunner
from rayrag.runtime.model_actor import Item, ModelSpec
from rayrag.runtime.placement import Lane, Need, card_memory, place
from rayrag.runtime.progress import duration
from rayrag.runtime.workers import collect_garbage_rarely
from rayrag.storage.location import Location
from rayrag.storage.work_store import WorkStore

_FAILURES_IN_A_ROW = 3
_LINGER_SECONDS = 2.0
_GATHER_SECONDS = 0.03


@dataclass
class Tally:
    requested: int = 0
    computed: int = 0
    waiting: int = 0
    seconds: float = 0.0
    prompt_tokens: int = 0
    completion_tokens: int = 0


@dataclass
class _Job:
    key: bytes
    item: Item
    output: asyncio.Future[Any]


@dataclass
class _Queue:
    spec: ModelSpec
    jobs: deque[_Job] = field(default_factory=deque)
    tally: Tally = field(default_factory=Tally)
    running: dict[Lane, tuple[int, float]] = field(default_factory=dict)
    """Each batch's size, and when it began."""

    def outstanding(self) -> float:
        """The inputs that wait, and those that running batches have yet to get through at the pace so far."""
        pace = self.tally.computed / self.tally.seconds if self.tally.seconds else 0
        left = (size - pace * (time.monotonic() - began) for size, began in self.running.values())
        return len(self.jobs) + sum(max(0, count) for count in left)

    def describe(self) -> str:
        tally, line = self.tally, f"{self.spec.name}: {self.tally.waiting:,} to go"
        if self.running:
            sizes, starts = zip(*self.running.values(), strict=True)
            line += f", {sum(sizes):,} of them running for {duration(time.monotonic() - min(starts))}"
        left = self.outstanding() * tally.seconds / tally.computed / max(1, len(self.running)) if tally.computed else 0
        return f"{line}; about {duration(left)} left" if left >= 1 else line


class Broker:
    async def start(
        self,
        stores: Sequence[Location],
        needs: Sequence[Need],
        nodes: Sequence[Node],
        resources: Resources,
    ) -> None:
        """`stores`: the run's own and those it borrows from; none to reuse nothing."""
        collect_garbage_rarely()
        self._store = WorkStore(stores[0], stores[1:]) if stores else None
        self._needs = needs
        self._resources = resources
        self._queues: dict[str, _Queue] = {}
        self._in_flight: dict[bytes, asyncio.Future[Any]] = {}
        self._lanes: dict[Lane, tuple[LaneRunner, asyncio.Task[None]]] = {}
        self._arrival = asyncio.Event()
        self._failure: asyncio.Future[Any] = asyncio.Future()
        self._last_progress = time.monotonic()
        self._nodes = {node.id: node for node in nodes}
        has_gpus = any(node.gpus for node in nodes)
        self._card_gb = (card_memory(nodes, resources.gpu_memory_gb) or 0) if has_gpus else 0
        self._arrange()
        self._watchers = self._spawn(self._watch()), self._spawn(self._follow_nodes())

    async def stored(self, spec: ModelSpec, keys: list[bytes], requested: int) -> list[Any]:
        """None where an output has to be computed."""
        self._queues.setdefault(spec.name, _Queue(spec)).tally.requested += requested
        if not self._store:
            return [None] * len(keys)
        self._store.borrow(keys)
        return list(map(self._store.values.get, keys))

    async def compute(self, spec: ModelSpec, keys: list[bytes], items: list[Item]) -> list[Any]:
        queue = self._queues[spec.name]
        queue.spec = spec
        if self._failure.done():
            self._failure.result()
        if not self._is_waiting():
            self._last_progress = time.monotonic()
        known = self._store.values if self._store else {}
        futures = {at: self._enqueue(queue, key, items[at]) for at, key in enumerate(keys) if key not in known}
        if futures:
            self._wake()
            await asyncio.wait([asyncio.gather(*futures.values()), self._failure], return_when="FIRST_COMPLETED")
            if self._failure.done():
                self._failure.result()
        return [futures[at].result() if at in futures else known[key] for at, key in enumerate(keys)]

    async def tallies(self) -> dict[str, Tally]:
        return {name: replace(queue.tally) for name, queue in self._queues.items()}

    async def backlog(self) -> list[str]:
        return [queue.describe() for queue in self._queues.values() if queue.tally.waiting]

    async def release(self) -> None:
        """Free the devices. Models load again when next called."""
        lanes = list(self._lanes)
        self._run_only([])
        self._run_only(lanes)

    def _enqueue(self, queue: _Queue, key: bytes, item: Item) -> asyncio.Future[Any]:
        if self._store and key in self._in_flight:
            return self._in_flight[key]
        output = self._in_flight[key] = asyncio.Future()
        queue.jobs.append(_Job(key, item, output))
        queue.tally.waiting += 1
        return output

    def _wake(self) -> None:
        self._arrival.set()
        self._arrival = asyncio.Event()

    def _is_waiting(self) -> bool:
        return any(queue.tally.waiting for queue in self._queues.values())

    async def _serve(self, runner: LaneRunner) -> None:
        while True:
            queue = await self._next_queue(runner)
            name = queue.spec.name
            # A few prompts take nearly as long as many, so those that are just arriving are worth a moment.
            if isinstance(queue.spec.config, GeneratorConfig) and len(queue.jobs) < queue.spec.batch_size:
                await asyncio.sleep(_GATHER_SECONDS)
            try:
                await self._run_batch(runner, queue, await runner.actor(queue.spec))
            except RayError as error:
                self._note_failure(runner, name, error)
                await asyncio.sleep(2)  # if its node has gone, this lane is ended meanwhile

    def _note_failure(self, runner: LaneRunner, name: str, error: RayError) -> None:
        """A death, or any fault on a GPU, may be one replica's bad luck. A lane gives up a model after a few."""
        cause = error.cause if isinstance(error, RayTaskError) else None
        if isinstance(cause, RayragError):
            raise cause from None
        reason = f"{type(cause).__name__}: {cause}" if cause else f"it died, perhaps out of memory: {first_line(error)}"
        runner.evict(name)
        runner.failures[name] += _FAILURES_IN_A_ROW if cause and not runner.lane.gpus else 1
        if not any(self._serves(other, name) for other, _ in self._lanes.values()):
            where = f"The worker's log on {runner.lane.name} is under Ray's session_latest/logs"
            raise StageError(f"{name} failed: {reason}. {where}") from None

    @staticmethod
    def _serves(runner: LaneRunner, name: str) -> bool:
        return name in runner.needs and runner.failures[name] < _FAILURES_IN_A_ROW

    async def _next_queue(self, runner: LaneRunner) -> _Queue:
        """A loaded model goes first, and is given a moment to receive more before it is evicted."""
        runner.activity = "idle"
        evict_at = None
        while True:
            ready = [queue for name, queue in self._queues.items() if queue.jobs and self._serves(runner, name)]
            if not ready:
                await self._arrival.wait()
                continue
            queue = max(ready, key=lambda q: (runner.holds(q.spec.name), runner.has_room_for(q.spec.name)))
            evict_at = evict_at or time.monotonic() + _LINGER_SECONDS
            if runner.has_room_for(queue.spec.name) or time.monotonic() >= evict_at:
                return queue
            await asyncio.sleep(0.05)

    async def _run_batch(self, runner: LaneRunner, queue: _Queue, actor: Any) -> None:
        name = queue.spec.name
        if not queue.jobs:  # other replicas took them while this one loaded
            return
        # A fair share of all that is outstanding, so that replicas finish together, and no small remainder.
        share = queue.outstanding() / sum(other.holds(name) for other, _ in self._lanes.values())
        even = len(queue.jobs) / math.ceil(len(queue.jobs) / queue.spec.batch_size)
        jobs = [queue.jobs.popleft() for _ in range(max(1, round(min(share, even))))]
        runner.activity = f"running {name} on {len(jobs)} inputs"
        started = time.monotonic()
        queue.running[runner.lane] = len(jobs), started
        try:
            outputs, usage, failure = await actor.run.remote([job.item for job in jobs])
        except BaseException:
            queue.jobs.extendleft(reversed(jobs))
            self._wake()
            raise
        finally:
            queue.running.pop(runner.lane, None)
        if self._store:
            by_key = {job.key: output for job, output in zip(jobs, outputs, strict=True) if output is not None}
            self._store.commit(by_key, keep_empty=not runner.needs[name].is_remote)
        if failure:
            raise StageError(failure)
        for job, output in zip(jobs, outputs, strict=True):
            self._in_flight.pop(job.key, None)
            job.output.set_result(output)
        self._last_progress = time.monotonic()
        runner.failures[name] = 0
        queue.tally.computed += len(jobs)
        queue.tally.waiting -= len(jobs)
        queue.tally.seconds += self._last_progress - started
        queue.tally.prompt_tokens += usage["prompt_tokens"]
        queue.tally.completion_tokens += usage["completion_tokens"]
        dashboard.count("inputs", len(jobs), model=name)
        for kind, tokens in usage.items():
            dashboard.count("tokens", tokens, model=name, kind=kind)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(1)
            for name, tally in (await self.tallies()).items():
                dashboard.set_gauge("waiting_inputs", tally.waiting, model=name)
                dashboard.set_gauge("reuse_rate", 1 - (tally.computed + tally.waiting) / tally.requested, model=name)
            minutes = self._resources.stall_minutes
            if self._is_waiting() and time.monotonic() - self._last_progress > minutes * 60:
                busy = [f"{r.lane.name} is {r.activity}" for r, _ in self._lanes.values() if r.activity != "idle"]
                reason = "; ".join(self._lacks + busy) or "the nodes that ran it have left the cluster"
                raise StageError(f"no model call finished in {minutes:g} minutes (resources.stall_minutes): {reason}")

    async def _follow_nodes(self) -> None:
        asked = set(self._nodes)
        arrivals = []  # the event loop holds its tasks only weakly
        while True:
            await asyncio.sleep(1)
            alive = set(live_nodes())
            arrivals += [self._spawn(self._admit(node)) for node in alive - asked]
            asked |= alive
            if gone := set(self._nodes) - alive:
                self._nodes = {name: node for name, node in self._nodes.items() if name not in gone}
                self._arrange()

    async def _admit(self, name: str) -> None:
        """A node that does not answer, or whose cards are smaller than those planned for, is left out."""
        with suppress(StageError):
            [node] = await asyncio.to_thread(cluster_nodes, [name])
            card = card_memory([node], self._resources.gpu_memory_gb)
            if not node.gpus or (card or 0) >= self._card_gb > 0:
                self._nodes[name] = node
                self._arrange()

    def _arrange(self) -> None:
        placement = place(self._needs, [node for _, node in sorted(self._nodes.items())], self._card_gb)
        self._lacks = placement.lacks
        # Keys name the dtype of the hardware that the run began on, so it does not move from GPUs to CPUs.
        self._run_only([lane for lane in placement.lanes if lane.gpus or not lane.node or not self._card_gb])

    def _run_only(self, lanes: Sequence[Lane]) -> None:
        for lane in set(self._lanes) - set(lanes):
            runner, task = self._lanes.pop(lane)
            task.cancel()
            runner.release()
        for lane in lanes:
            if lane not in self._lanes:
                runner = LaneRunner(lane)
                self._lanes[lane] = runner, self._spawn(self._serve(runner))

    def _spawn(self, work: Any) -> asyncio.Task[None]:
        """Any error in the background fails every caller, so that none waits for ever."""

        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self._failure.done():
                self._failure.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(report)
        return task
