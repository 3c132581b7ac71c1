"""How much work a study is, counted before it starts. The counts are upper bounds: reuse only lowers them."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rayrag.config.loading import training_of
from rayrag.config.schema import Config, synthesis_rounds
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import find_corpus_files, read_documents
from rayrag.corpus.downloads import cached
from rayrag.corpus.files import format_of, is_compressed
from rayrag.retrieval.index import index_manifest
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST

_PASSAGE_TOKENS = 145
_INSTRUCTION_TOKENS = 75
_SAMPLED_DOCUMENTS = 2000


class Work(NamedTuple):
    stage: str
    model: str
    inputs: float
    read_tokens: float = 0
    """Per input. A token that is trained on counts three times, for the backward pass."""
    written_tokens: float = 0


def count_passages(config: Config) -> tuple[float | None, bool]:
    """Roughly how many passages the corpus has, if that can be told, and whether it is indexed already."""
    locations = list(map(cached, config.corpus))
    if not all(locations):
        return config.resources.corpus_passages, False
    if locations and locations[0] and (locations[0] / MANIFEST).is_file():
        return index_manifest(locations[0])["rows"]["passages"], True
    return _estimate(find_corpus_files(config.corpus, config.columns), config), False


def _estimate(files: Sequence[Location], config: Config) -> float:
    """Scale a sample by its share of the bytes."""
    documents = list(itertools.islice(read_documents(files), _SAMPLED_DOCUMENTS))
    passages = sum(len(cut(document, config.index)) for document in documents)
    if len(documents) < _SAMPLED_DOCUMENTS:
        return passages
    sample = "".join(f"{d.id}\t{d.text}\t{d.title}\n" for d in documents).encode()
    plain, packed = len(sample), len(zlib.compress(sample))
    sizes = (file.size() / (packed if is_compressed(file) or format_of(file) == "parquet" else plain) for file in files)
    return passages * sum(sizes)


def model_work(config: Config, num_questions: int, to_embed: float) -> Iterator[Work]:
    yield from _training(config)
    arms, loops, writers = len(config.arms), config.loops, config.loop_generators
    new_passages = len(writers) * config.generation.passages_per_question
    # A question's human candidates are scored once. Each loop then adds little but the question's own new passages.
    per_arm = min(new_passages, config.candidates) * (loops - 1)
    if config.retriever.method == "dense":
        yield Work("embed", "encoder", to_embed, _PASSAGE_TOKENS)
        yield Work("simulate", "encoder", num_questions * (1 + arms * new_passages * (loops - 1)), _PASSAGE_TOKENS)
    if config.reranker:
        yield Work("simulate", "reranker", num_questions * (config.candidates + arms * per_arm), _PASSAGE_TOKENS + 15)
    for arm in (arm for arm, detector in config.arm_detectors.items() if detector.kind != "watermark"):
        yield Work("simulate", arm, num_questions * (config.candidates + per_arm), _detector_tokens(config, arm))
    answers = num_questions * arms * sum(map(config.is_answered, range(1, loops + 1)))
    written = num_questions * arms * loops * config.generation.passages_per_question
    shared = config.generation.modes.get("dg", 0) / sum(config.generation.modes.values()) * (1 - 1 / arms)
    for name, generator in writers.items():
        context = config.context_passages * _PASSAGE_TOKENS + _INSTRUCTION_TOKENS
        yield Work("simulate", name, answers, context, generator.max_new_tokens)
        yield Work("simulate", name, written * (1 - shared), _writing_tokens(config), generator.max_new_tokens)
    if paraphraser := config.attack.paraphraser:
        name = config.paraphraser(paraphraser)[0]
        attacked = written * (1 - shared) * len(writers) * config.attack.share * config.attack.rounds
        yield Work("simulate", name, attacked, _PASSAGE_TOKENS, config.generators[name].max_new_tokens)
    if config.judge.generator:
        yield Work("simulate", config.judge.generator, answers * len(writers), 200, config.judge.max_new_tokens)
    for name in config.likelihoods:  # one arm's passages, and as many human ones at most
        yield Work("likelihoods", name, 2 * num_questions * new_passages * loops, _PASSAGE_TOKENS)


def searches(config: Config, num_questions: int) -> int:
    rounds = sum(synthesis_rounds(data) + 1 for data in _data_sets(config))
    return num_questions * len(config.arms) * config.loops + rounds * config.synthesis.num_questions


def _training(config: Config) -> Iterator[Work]:
    count, calibration = config.synthesis.num_questions, config.synthesis.calibration_passages
    if data_sets := _data_sets(config):
        name = config.synthesis_generators("rad")[0]
        if not config.train_questions:
            yield Work(
                "synthesize", name, count, _PASSAGE_TOKENS + _INSTRUCTION_TOKENS, config.synthesis.question_tokens
            )
        for data in data_sets:
            read = _INSTRUCTION_TOKENS if data == "ft" else _writing_tokens(config)
            for writer in (writers := config.synthesis_generators(data)):
                share = count * synthesis_rounds(data) / len(writers)
                yield Work("synthesize", writer, share, read, config.generators[writer].max_new_tokens)
    for arm, detector in config.arm_detectors.items():
        if detector.data:
            tokens = _detector_tokens(config, arm)
            yield Work("train", arm, 2 * count * training_of(config, arm).epochs, 3 * tokens)
            yield Work("train", arm, 2.5 * calibration, tokens)


def _data_sets(config: Config) -> set[str]:
    return {detector.data for detector in config.arm_detectors.values() if detector.data}


def _writing_tokens(config: Config) -> float:
    return _INSTRUCTION_TOKENS + _PASSAGE_TOKENS * (config.context_passages + 2) / 4


def _detector_tokens(config: Config, arm: str) -> float:
    training = training_of(config, arm)
    is_cut = config.detectors[arm].data and training.recipe == "guarded"
    return min(_PASSAGE_TOKENS, 1.4 * training.max_words) if is_cut else _PASSAGE_TOKENS
