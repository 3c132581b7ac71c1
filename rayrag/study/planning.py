"""`rayrag plan`: fetch if asked, look at the machine or the cluster, and describe the plan."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from rayrag.config.schema import Config, DetectorConfig
from rayrag.corpus.downloads import download
from rayrag.errors import RayragError
from rayrag.models.checkpoint import model_folder
from rayrag.retrieval.lucene import lucene_folder, lucene_identity
from rayrag.runtime.hardware import Node, this_machine
from rayrag.runtime.placement import Lane
from rayrag.runtime.progress import duration
from rayrag.runtime.session import cluster_address, ray_session
from rayrag.storage.location import Location
from rayrag.study.plan import Plan, as_configured, make_plan
from rayrag.study.preflight import Study
from rayrag.study.readiness import require_backend

log = logging.getLogger(__name__)


def plan(config: Config, out: Location) -> Plan:
    Study(config).check_settings()
    if config.fetch:
        _fetch(config)
    made = make_plan(config, _nodes(config), out)
    return replace(made, problems=[*made.problems, *_not_installed(config)])


def _nodes(config: Config) -> list[Node]:
    if cluster_address(config.resources):
        with ray_session(config.resources):
            from rayrag.runtime.cluster import cluster_nodes

            return cluster_nodes()
    machine = as_configured(this_machine(), config)
    if machine.gpus and not machine.gpu_memory_gb:  # cards that the user is asking about, and this machine lacks
        machine = replace(machine, dtype="bfloat16")
    return [machine]


def _not_installed(config: Config) -> Iterator[str]:
    checks: list[Callable[[], object]] = [partial(require_backend, *item) for item in config.generators.items()]
    if config.retriever.method == "pyserini":
        checks.append(partial(lucene_identity, config.retriever.lucene))
    for check in checks:
        try:
            check()
        except RayragError as error:
            yield str(error)


def _fetch(config: Config) -> None:
    study = Study(config)
    for name, model in {**study.models, **study.likelihoods}.items():
        if model.checkpoint:
            log.info("fetching %s: %s", name, model.config.model)
            model_folder(
                model.config.model, model.config.revision, name == "encoder" and not study.retriever.config.pooling
            )
        if isinstance(model.config, DetectorConfig) and model.config.reference_model:
            model_folder(model.config.reference_model, model.config.reference_revision)
    if config.retriever.method == "pyserini":
        lucene_folder(config.retriever.lucene)
    for source in (*config.corpus, *config.questions.values(), *config.train_questions, *config.labelled):
        download(source)


def describe(plan: Plan) -> str:
    return "\n".join([*_hardware(plan), "", *_stages(plan), "", *_needs(plan)])


def _hardware(plan: Plan) -> Iterator[str]:
    cpus, gpus, ram = (sum(getattr(node, name) for node in plan.nodes) for name in ("cpus", "gpus", "memory_gb"))
    passages = "an unknown number of" if plan.passages is None else f"about {plan.passages:,.0f}"
    yield f"{plan.num_questions:,} questions over {passages} passages"
    yield f"{len(plan.nodes)} node(s): {cpus} CPUs, {gpus} GPUs, {ram:.0f} GB of RAM"
    yield "\nPlacement, with memory budgets"
    yield from (f"  {count} x {lane}" for lane, count in Counter(map(_lane, plan.lanes)).items())


def _lane(lane: Lane) -> str:
    if lane.node is None:
        return f"endpoint: {lane.needs[0].name}"
    device = f"{lane.gpus} GPU(s)" if lane.gpus else f"{lane.threads} CPU(s)"
    models = ", ".join(f"{need.name} {lane.budget_gb(need):.1f} GB" for need in lane.needs)
    sharing = "taking turns" if lane.takes_turns else "loaded together"
    return f"{device}, {lane.memory_gb:.0f} GB, {sharing}: {models}"


def _stages(plan: Plan) -> Iterator[str]:
    yield "Stages, with the most model inputs that each can take. Times are a rough projection."
    for stage, seconds in plan.seconds.items():
        inputs: Counter[str] = Counter()
        for work in plan.work:
            inputs[work.model] += round(work.inputs) * (work.stage == stage)
        counts = ", ".join(f"{name} {count:,}" for name, count in inputs.items() if count)
        yield f"  {stage:<12}{'?' if seconds is None else duration(seconds):>8}  {counts}".rstrip()
    known = [seconds for seconds in plan.seconds.values() if seconds is not None]
    yield f"  {'total':<12}{duration(sum(known)) if len(known) == len(plan.seconds) else '?':>8}"


def _needs(plan: Plan) -> Iterator[str]:
    yield "Disk: " + ", ".join(f"{size:.1f} GB for {part}" for part, size in plan.disk_gb.items())
    yield f"RAM: at least {plan.ram_gb:.0f} GB a node. Searching is fastest when the index fits beside that."
    for name, work in plan.requests.items():
        tokens = f"{work.read_tokens / 1e6:.1f}M tokens in, {work.written_tokens / 1e6:.1f}M out"
        yield f"API requests to {name}: up to {work.inputs:,.0f} ({tokens})"
    if not plan.requests:
        yield "API requests: none"
    missing = [*plan.lacks, *plan.problems]
    yield "\nLacking" if missing else "\nNothing is lacking."
    yield from (f"  {line}" for line in missing)
