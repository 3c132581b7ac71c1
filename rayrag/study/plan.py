"""What a study needs of a cluster and what the cluster lacks, without loading a model."""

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
from rayrag.errors import UserError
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
from rayrag.study.durations import corpus_seconds, model_seconds
from rayrag.study.preflight import pin_likelihood
from rayrag.study.workload import Work, count_passages, model_work
from rayrag.training.base import pin_base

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
    """Models, keys and packages that are missing."""


def make_plan(config: Config, nodes: Sequence[Node], out: Location, is_indexed: bool = False) -> Plan:
    resources = config.resources
    models, problems = _models(config)
    # Each model of `likelihoods` runs alone, after the loops.
    together = {name: model for name, model in models.items() if name not in config.likelihoods}
    placement, *_ = placements = [
        place(needs_of(some, resources, common_dtype(nodes)), nodes, resources.gpu_memory_gb)
        for some in (together, *({name: models[name]} for name in config.likelihoods))
    ]
    num_questions = sum(_count_questions(source, config) for source in config.questions.values())
    passages, is_index = (None, True) if is_indexed or not config.needs_index else count_passages(config)
    to_index = 0 if is_index else passages or 0
    to_embed = _to_embed(config, models, out, passages) if "encoder" in models else 0
    work = list(model_work(config, num_questions, to_embed))

    in_vectors = (passages or 0) * _vector_bytes(models)
    seconds = corpus_seconds(config, nodes, to_index, passages or 0, num_questions, in_vectors)
    seconds |= model_seconds(config, nodes, work, models, [lane for each in placements for lane in each.lanes])

    disk = _disk_gb(config, models, to_index, num_questions)
    disk["index"] += to_embed * _vector_bytes(models) / GB
    in_faiss = 2 * in_vectors / GB if config.retriever.faiss == "flat" else 0
    shard_share = min(1, to_index / resources.shard_documents)
    building = min(max(node.cpus for node in nodes), 8) * _BUILD_GB_PER_CORE * shard_share
    hosted = (sum(_host_gb(lane) for lane in placement.lanes if lane.node == node.id) for node in nodes)
    ram = _BASE_RAM_GB + max(building, in_faiss / min(resources.retrievers, len(nodes)), *hosted)
    lacks = [*(lack for each in placements for lack in each.lacks), *_disk_lacks(disk, out)]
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
    for name, generator in config.generators.items():
        pins[name] = generator, partial(pin_generator, name, generator)
    for name, scorer in config.likelihoods.items():
        pins[name] = scorer, partial(pin_likelihood, name, scorer)
    models, problems = {}, []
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
