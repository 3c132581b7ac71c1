"""What a study needs of a cluster and what the cluster lacks, without loading a model."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from rayrag.config.loading import training_of
from rayrag.config.schema import Config, DetectorConfig, ModelConfig
from rayrag.corpus.downloads import cached
from rayrag.corpus.questions import read_questions
from rayrag.detection.detectors import pin_detector
from rayrag.errors import RayragError, UserError
from rayrag.generation.generators import pin_generator
from rayrag.models.checkpoint import is_downloaded
from rayrag.models.pinning import Pinned
from rayrag.retrieval.index import INDEX, Index
from rayrag.retrieval.rerankers import pin_reranker
from rayrag.retrieval.retrievers import RetrieverSpec, pin_retriever
from rayrag.runtime.hardware import GB, Node
from rayrag.runtime.needs import common_dtype, needs_of, size_of
from rayrag.runtime.placement import Lane, place
from rayrag.storage.location import Location, cache_folder
from rayrag.storage.manifest import read_manifest
from rayrag.study.workload import Work, count_passages, model_work, searches
from rayrag.training.base import pin_base

# Sustained FLOP/s of a forward pass, by device. The CPU figures are measured, per core; the GPU figures are
# about 40% of the bf16 peak of an A100 and of an A10.
_FLOPS = {"bfloat16": 1.4e11, "float32": 0.8e11, "large GPU": 1.2e14, "small GPU": 5e13}
_DECODING_EFFICIENCY = {"vllm": 0.3, "GPU": 0.03, "CPU": 0.4}
_LOADING_SECONDS = {"vllm": 90, "other": 10}
_ENDPOINT_SECONDS = 3.0
_READ_PASSAGES_PER_SECOND = 120_000
_INDEXED_PASSAGES_PER_CORE_SECOND = 33_000
_SEARCHED_PASSAGES_PER_SECOND = 2e9
_INDEX_BYTES_PER_PASSAGE = 1100
_DOWNLOAD_BYTES_PER_PASSAGE = 230
_BUILD_GB_PER_CORE = 1.0
_BASE_RAM_GB = 3.0
_PROCESS_GB = {"vllm": 4.0, "other": 1.5}  # the RAM of a process whose model is on a GPU


@dataclass(frozen=True)
class Plan:
    nodes: Sequence[Node]
    lanes: Sequence[Lane]
    work: Sequence[Work]
    seconds: Mapping[str, float | None]
    """By stage. None where a model has no place, or no known size."""
    num_questions: int
    passages: float | None
    disk_gb: Mapping[str, float]
    ram_gb: float
    requests: Mapping[str, Work]
    lacks: Sequence[str]
    """Hardware that is missing."""
    problems: Sequence[str]
    """Models and keys that are missing."""


def make_plan(config: Config, nodes: Sequence[Node], out: Location, is_indexed: bool = False) -> Plan:
    resources = config.resources
    models, problems = _models(config)
    placement = place(needs_of(models, resources, common_dtype(nodes)), nodes, resources.gpu_memory_gb)
    num_questions = sum(_count_questions(source, config) for source in config.questions.values())
    passages, is_index = (None, True) if is_indexed or not config.needs_index else count_passages(config)
    to_index = 0 if is_index else passages or 0
    to_embed = _to_embed(config, models, out, passages) if "encoder" in models else 0
    work = list(model_work(config, num_questions, to_embed))

    cpus = max(1, sum(node.cpus for node in nodes))
    seconds: dict[str, float | None] = {
        "index": to_index / min(_READ_PASSAGES_PER_SECOND, cpus * _INDEXED_PASSAGES_PER_CORE_SECOND),
        "retrieve": searches(config, num_questions)
        * (passages or 0)
        / _SEARCHED_PASSAGES_PER_SECOND
        / resources.retrievers,
    }
    if "encoder" in models:  # a multiplication and an addition for each number of 2 bytes
        flops = _FLOPS["small GPU"] if any(node.gpus for node in nodes) else _FLOPS["float32"] * cpus
        seconds["retrieve"] = num_questions * (passages or 0) * _vector_bytes(models) / flops
    for item in work:
        taken, so_far = _seconds(item, models[item.model], placement.lanes, config, nodes), seconds.get(item.stage, 0)
        seconds[item.stage] = None if taken is None or so_far is None else so_far + taken
    seconds["load models"] = max((_loading_seconds(lane, config) for lane in placement.lanes), default=0)

    disk = _disk_gb(config, models, to_index, num_questions)
    disk["index"] += to_embed * _vector_bytes(models) / GB
    in_faiss = 2 * (passages or 0) * _vector_bytes(models) / GB if config.retriever.faiss == "flat" else 0
    shard_share = min(1, to_index / resources.shard_documents)
    building = min(max(node.cpus for node in nodes), 8) * _BUILD_GB_PER_CORE * shard_share
    hosted = (sum(_host_gb(lane) for lane in placement.lanes if lane.node == node.id) for node in nodes)
    ram = _BASE_RAM_GB + max(building, in_faiss / min(resources.retrievers, len(nodes)), *hosted)
    lacks = [*placement.lacks, *_disk_lacks(disk, out)]
    if ram > max(node.memory_gb for node in nodes):
        lacks.append(f"a node needs {ram:.0f} GB of RAM, and the largest has {max(n.memory_gb for n in nodes):.0f}")
    return Plan(
        nodes,
        placement.lanes,
        work,
        seconds,
        num_questions,
        passages,
        disk,
        ram,
        _requests(config, work),
        lacks,
        problems,
    )


def _to_embed(
    config: Config, models: Mapping[str, Pinned[ModelConfig]], out: Location, passages: float | None
) -> float:
    for folder in (out / "index", *map(cached, config.corpus)):
        if folder and (manifest := read_manifest(folder, INDEX)) and manifest["finished"]:
            index, encoder = Index(folder), Pinned(config.retriever, models["encoder"].identity)
            vectors = RetrieverSpec.of_run(index, encoder, out, config.reuse_from).vectors
            return 0 if vectors and vectors.is_finished() else sum(index.sizes)
    return passages or 0


def _host_gb(lane: Lane) -> float:
    if not lane.gpus:  # the least that will do, as its models can take turns
        return max(need.memory_gb for need in lane.needs)
    return sum(_PROCESS_GB["vllm" if need.is_vllm else "other"] * (need.tensor_parallel or 1) for need in lane.needs)


def _models(config: Config) -> tuple[dict[str, Pinned[ModelConfig]], list[str]]:
    """A model that cannot be reached is a problem to report, and is sized by resources.models.NAME.billions."""
    pins: dict[str, tuple[ModelConfig, Callable[[], Pinned[ModelConfig]]]] = {}
    if config.retriever.method == "dense":
        pins["encoder"] = config.retriever, partial(pin_retriever, config.retriever)
    if config.reranker:
        pins["reranker"] = config.reranker, partial(pin_reranker, config.reranker)
    for arm, detector in config.arm_detectors.items():
        training = training_of(config, arm)
        trained = DetectorConfig(model=training.base), partial(pin_base, training, detector)
        pins[arm] = trained if detector.data else (detector, partial(_pin_ready, arm, detector))
    problems = []
    if config.retriever.method == "pyserini":
        try:
            pin_retriever(config.retriever)
        except RayragError as error:
            problems.append(str(error))
    for name, generator in config.generators.items():
        pins[name] = generator, partial(pin_generator, name, generator)
        if generator.uses("openai") and generator.api_key_env and not os.environ.get(generator.api_key_env):
            problems.append(f"generators.{name} reads its key from {generator.api_key_env}, which is not set")
    models = {}
    for name, (model, pin) in pins.items():
        try:
            models[name] = pin()
        except UserError as error:
            models[name] = Pinned(model, {})
            problems.append(str(error))
    return models, list(dict.fromkeys(problems))


def _pin_ready(arm: str, config: DetectorConfig) -> Pinned[DetectorConfig]:
    return pin_detector(f"detectors.{arm}", config).model


def _count_questions(source: str, config: Config) -> int:
    limit = config.num_questions
    return len(read_questions(source, columns=config.columns)[:limit]) if cached(source) else limit or 0


def _seconds(
    work: Work, model: Pinned[ModelConfig], lanes: Sequence[Lane], config: Config, nodes: Sequence[Node]
) -> float | None:
    seats = [(lane, need) for lane in lanes for need in lane.needs if need.name == work.model]
    parameters = size_of(work.model, model, config.resources).parameters
    if seats and seats[0][1].is_remote:
        return work.inputs * _ENDPOINT_SECONDS / config.resources.of(work.model).concurrency
    if not seats or not parameters:
        return None
    lane, need = seats[0]
    if work.stage == "train":
        seats = seats[: config.resources.train_workers]
    if lane.gpus:
        flops = _FLOPS["large GPU" if lane.memory_gb / lane.gpus > 35 else "small GPU"] * lane.gpus * len(seats)
    else:
        flops = _FLOPS[common_dtype(nodes)] * sum(seat.threads for seat, _ in seats)
    efficiency = _DECODING_EFFICIENCY["vllm" if need.is_vllm else "GPU" if lane.gpus else "CPU"]
    return 2 * parameters * work.inputs * (work.read_tokens + work.written_tokens / efficiency) / flops


def _loading_seconds(lane: Lane, config: Config) -> float:
    once = sum(_LOADING_SECONDS["vllm" if need.is_vllm else "other"] for need in lane.needs)
    return once * (config.loops if lane.takes_turns else 1)


def _requests(config: Config, work: Sequence[Work]) -> dict[str, Work]:
    """Per endpoint, with the tokens as totals."""
    totals = {}
    for name in (name for name, generator in config.generators.items() if generator.uses("openai")):
        mine = [item for item in work if item.model == name]
        read, written = (sum(i.inputs * getattr(i, field) for i in mine) for field in ("read_tokens", "written_tokens"))
        totals[name] = Work("all", name, sum(item.inputs for item in mine), read, written)
    return totals


def _disk_gb(
    config: Config, models: Mapping[str, Pinned[ModelConfig]], to_index: float, num_questions: int
) -> dict[str, float]:
    rows = num_questions * config.loops * len(config.arms)
    trained = [arm for arm, detector in config.arm_detectors.items() if detector.data]
    sizes = {name: size_of(name, model, config.resources).parameters for name, model in models.items()}
    # A training checkpoint holds the weights and Adam's two moments, and for a moment there are two.
    detectors = sum(4 * sizes[arm] for arm in trained) + max((24 * sizes[arm] for arm in trained), default=0)
    missing = {
        model.config.model: 2 * sizes[name] for name, model in models.items() if not is_downloaded(model.checkpoint)
    }
    corpus = 0 if all(map(cached, config.corpus)) else to_index * _DOWNLOAD_BYTES_PER_PASSAGE
    parts = {
        "index": to_index * _INDEX_BYTES_PER_PASSAGE,
        "results": rows * (20 * config.candidates + 3000 * len(config.loop_generators)) + detectors,
        "models": sum(missing.values()),
        "downloads": corpus,
    }
    return {name: size / GB for name, size in parts.items()}


def _vector_bytes(models: Mapping[str, Pinned[ModelConfig]]) -> int:
    if "encoder" not in models:
        return 0
    checkpoint = models["encoder"].checkpoint
    return 2 * int((checkpoint.config if checkpoint else {}).get("hidden_size", 768))


def _disk_lacks(disk: Mapping[str, float], out: Location) -> list[str]:
    """Nodes cache the index of a run in S3."""
    run = cache_folder() if out.is_remote else Path(out.path)
    wanted: Counter[int] = Counter()
    folders = {}
    for part, size in disk.items():
        folder = {"downloads": cache_folder(), "models": Path(HF_HUB_CACHE)}.get(part, run)
        folder = next(parent for parent in (folder, *folder.parents) if parent.exists())
        folders[folder.stat().st_dev] = folder
        wanted[folder.stat().st_dev] += round(size * GB)
    free = {device: shutil.disk_usage(folder).free for device, folder in folders.items()}
    return [
        f"{folders[device]} needs about {size / GB:.0f} GB of disk, and has {free[device] / GB:.0f} free"
        for device, size in wanted.items()
        if size > free[device]
    ]


def as_configured(machine: Node, config: Config) -> Node:
    """This machine as an embedded Ray would count it."""
    resources = config.resources
    gpus = machine.gpus if resources.gpus is None else resources.gpus
    return replace(machine, cpus=resources.cpus or machine.cpus, gpus=gpus)
