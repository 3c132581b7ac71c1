"""The stages that need Ray, joined to one another. Each skips what its folder already holds."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property

from rayrag.config.loading import training_of
from rayrag.config.schema import ModelConfig
from rayrag.detection.calibration import require_sample
from rayrag.detection.detectors import PinnedDetector
from rayrag.detection.folder import DETECTOR
from rayrag.generation.judging import Judge
from rayrag.generation.writing import Writer
from rayrag.indexing.build import build_index
from rayrag.indexing.embedding import build_dense
from rayrag.models.pinning import Pinned
from rayrag.retrieval.dense import BaseHits, recall, search_base
from rayrag.retrieval.index import Index
from rayrag.retrieval.protocols import Encoder
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.runtime.corpus_actor import RemoteCorpus, remote_corpus
from rayrag.runtime.pool import ModelPool, model_pool
from rayrag.runtime.shard_actor import remote_parts
from rayrag.runtime.visibility import require_shared
from rayrag.simulation.arms import Arm, Filtered, Oracle, Unfiltered
from rayrag.simulation.step import System
from rayrag.storage.location import Location
from rayrag.storage.manifest import is_finished
from rayrag.study.preflight import Study
from rayrag.study.readiness import files_for_actors
from rayrag.training.detector import train_detector
from rayrag.training.examples import CALIBRATION, DATA, read_examples
from rayrag.training.recipe import Recipe
from rayrag.training.synthesis import Synthesizer, sample_human_text

log = logging.getLogger(__name__)


class Stages:
    def __init__(self, study: Study, pool: ModelPool, folder: Location, stack: ExitStack) -> None:
        self._study = study
        self._config = study.config
        self._folder = folder
        self._stack = stack
        self.pool = pool
        self.recall: float | None = None

    @cached_property
    def index(self) -> Index:
        if not self._study.corpus.index:
            build_index(self._study.corpus, self._config, self._folder / "index")
        return Index(self._study.corpus.index or self._folder / "index")

    @cached_property
    def _bm25(self) -> RemoteCorpus:
        spec = RetrieverSpec(self._config.retriever.as_bm25, self.index.config, self.index)
        return self._stack.enter_context(remote_corpus(spec, self._config.resources))

    def _corpus(self) -> RemoteCorpus:
        pinned, resources = self._study.retriever, self._config.resources
        if pinned.config.method == "bm25":
            return self._bm25
        if not pinned.config.uses_index:
            return self._stack.enter_context(remote_corpus(RetrieverSpec(pinned.config, self._config.index), resources))
        spec, encoder = RetrieverSpec.on(self.index, pinned, self._folder), self.pool.encoder(pinned)
        self.pool.release_gpus()
        build_dense(spec, resources)
        return self._stack.enter_context(remote_corpus(spec, resources, encoder, self._search_base(spec, encoder)))

    def _search_base(self, spec: RetrieverSpec, encoder: Encoder) -> dict[str, BaseHits]:
        """Once, with the shards spread over all GPUs, which then go to the models."""
        resources = self._config.resources
        queries = list(dict.fromkeys(question.text for question in self._study.questions))
        vectors = encoder.embed(queries, True)
        self.pool.release_gpus()
        gpus = 0 if spec.codes else sum(node.gpus for node in self.pool.nodes)
        with remote_parts(spec, gpus or resources.retrievers, resources.stall_minutes, bool(gpus)) as parts:
            known = search_base(parts, queries, vectors, self._config.candidates)
            if spec.codes:
                self.recall = recall(parts, known)
                log.info("ivfpq: finds %.1f%% of the exact top %d", 100 * self.recall, self._config.candidates)
        return known

    def synthesize(self, data: str, folder: Location, target_fpr: float | None = None) -> None:
        study, config = self._study, self._config
        identity = study.data_identity(data)
        if is_finished(folder, DATA, identity):
            return
        sampled = sample_human_text(self.index, config)
        if target_fpr:
            require_sample(sum(example.split == CALIBRATION for example in sampled), target_fpr)
        synthesizer = Synthesizer(config, self._bm25, self._writer(config.synthesis_generator))
        synthesizer.synthesize(data, sampled, study.training_questions, study.questions, folder, identity)

    def train(self, arm: str, data: Location, folder: Location) -> None:
        study, config = self._study, self._config
        identity = study.detector_identity(arm)
        if is_finished(folder, DETECTOR, identity):
            return
        recipe = Recipe(training_of(config, arm), config.seed)
        self.synthesize(
            identity["synthesis.data"], data, None if recipe.config.use_question else recipe.config.target_fpr
        )
        splits = recipe.splits(read_examples(str(data), config))
        train_detector(arm, recipe, splits, study.bases[arm], self.pool, config.resources, folder, identity)

    def system(self, detectors: Mapping[str, PinnedDetector]) -> System:
        study, config = self._study, self._config
        arms: dict[str, Arm] = {"none": Unfiltered(), "oracle": Oracle()}
        for arm, pinned in detectors.items():
            arms[arm] = Filtered(self.pool.detector(arm, pinned.model), pinned.policy, pinned.used_texts)
        judge = config.judge.generator
        return System(
            config,
            self._corpus(),
            self.pool.reranker(study.reranker) if study.reranker else None,
            {arm: arms[arm] for arm in config.arms},
            [self._writer(name) for name in config.loop_generators],
            Judge(self._writer(judge).generator, config.judge, config.prompts.judge, config.seed) if judge else None,
        )

    def _writer(self, name: str) -> Writer:
        pinned = self._study.generators[name]
        return Writer(
            name,
            self.pool.generator(name, pinned),
            pinned.config,
            self._config.generation,
            self._config.prompts,
        )


@contextmanager
def open_stages(study: Study, models: Mapping[str, Pinned[ModelConfig]], folder: Location) -> Iterator[Stages]:
    require_shared(folder, files_for_actors(models, study.given_index, study.retriever.config))
    with ExitStack() as stack:
        yield Stages(study, stack.enter_context(model_pool(study.config, models, folder / "work")), folder, stack)
