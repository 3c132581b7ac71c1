"""A rough projection of how long each stage takes."""

from collections.abc import Mapping, Sequence

from rayrag.config.schema import Config, ModelConfig
from rayrag.models.pinning import Pinned
from rayrag.runtime.hardware import Node
from rayrag.runtime.needs import common_dtype, size_of
from rayrag.runtime.placement import Lane
from rayrag.study.workload import Work, searches

# Sustained FLOP/s of a forward pass, by device. The CPU figures are measured, per core; the GPU figures are
# about 40% of the bf16 peak of an A100 and of an A10.
_FLOPS = {"bfloat16": 1.4e11, "float32": 0.8e11, "large GPU": 1.2e14, "small GPU": 5e13}
_DECODING_EFFICIENCY = {"vllm": 0.3, "GPU": 0.03, "CPU": 0.4}
_LOADING_SECONDS = {"vllm": 90, "other": 10}
_ENDPOINT_SECONDS = 3.0
_READ_PASSAGES_PER_SECOND = 120_000
_INDEXED_PASSAGES_PER_CORE_SECOND = 33_000
_SEARCHED_PASSAGES_PER_SECOND = 2e9

Seconds = dict[str, float | None]


def corpus_seconds(
    config: Config, nodes: Sequence[Node], to_index: float, passages: float, num_questions: int, vector_bytes: float
) -> Seconds:
    cpus = max(1, sum(node.cpus for node in nodes))
    indexing = to_index / min(_READ_PASSAGES_PER_SECOND, cpus * _INDEXED_PASSAGES_PER_CORE_SECOND)
    if config.retriever.method == "dense":  # a multiplication and an addition for each number of 2 bytes
        flops = _FLOPS["small GPU"] if any(node.gpus for node in nodes) else _FLOPS["float32"] * cpus
        return {"index": indexing, "retrieve": num_questions * vector_bytes / flops}
    searched = searches(config, num_questions) * passages
    return {"index": indexing, "retrieve": searched / _SEARCHED_PASSAGES_PER_SECOND / config.resources.retrievers}


def model_seconds(
    config: Config,
    nodes: Sequence[Node],
    work: Sequence[Work],
    models: Mapping[str, Pinned[ModelConfig]],
    lanes: Sequence[Lane],
) -> Seconds:
    seconds: Seconds = {}
    for item in work:
        taken, so_far = _seconds(item, models[item.model], lanes, config, nodes), seconds.get(item.stage, 0)
        seconds[item.stage] = None if taken is None or so_far is None else so_far + taken
    return seconds | {"load models": max((_loading_seconds(lane, config) for lane in lanes), default=0)}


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
