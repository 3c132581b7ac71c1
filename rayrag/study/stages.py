"""The stages that need Ray, joined to one another. Each skips what its folder already holds."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

from rayrag.config.loading import training_of
from rayrag.config.schema import ModelConfig
from rayrag.detection.calibration import require_sample
from rayrag.detection.card import calibration_status
from rayrag.detection.detectors import PinnedDetector
from rayrag.detection.folder import DETECTOR
from rayrag.generation.attack import Attack
from rayrag.generation.generators import watermark_of
from rayrag.generation.judging import Judge
from rayrag.generation.paraphrasing import Paraphraser
from rayrag.generation.writing import Writer
from rayrag.indexing.build import build_index
from rayrag.indexing.embedding import build_dense
from rayrag.models.pinning import Pinned
from rayrag.retrieval.index import Index
from rayrag.retrieval.retrievers import RetrieverSpec
from rayrag.runtime.base_search import base_hits
from rayrag.runtime.corpus_actor import RemoteCorpus, remote_corpus
from rayrag.runtime.pool import ModelPool, model_pool
from rayrag.runtime.visibility import require_shared
from rayrag.simulation.arms import Arm, Filtered, Oracle, Unfiltered
from rayrag.simulation.step import System
from rayrag.storage.location import Location
from rayrag.storage.manifest import is_finished
from rayrag.study.identities import (
    data_identity,
    detector_identity,
)
from rayrag.study.preflight import Study
from rayrag.study.readiness import files_for_actors
from rayrag.training.detector import Trainer
from rayrag.training.examples import CALIBRATION, DATA, read_examples
from rayrag.training.recipe import Recipe, require_documents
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
        spec = RetrieverSpec.of_run(self.index, pinned, self._folder, self._config.reuse_from)
        encoder = self.pool.encoder(pinned)
        self.pool.release_gpus()
        build_dense(spec, resources)
        queries = [question.text for question in self._study.questions]
        known, self.recall = base_hits(spec, queries, encoder, self.pool, self._config, self._folder / "base-hits")
        return self._stack.enter_context(remote_corpus(spec, resources, encoder, known))

    def synthesize(self, data: str, folder: Location, target_fpr: float | None = None) -> None:
        study, config = self._study, self._config
        identity = data_identity(study, data)
        if is_finished(folder, DATA, identity):
            return
        sampled = sample_human_text(self.index, config)
        if target_fpr:
            calibration = [example for example in sampled if example.split == CALIBRATION]
            require_sample(sum(len(e.text.split()) >= config.calibration.min_words for e in calibration), target_fpr)
            require_documents(calibration)
        writers = list(map(self._writer, config.synthesis_generators(data)))
        if data == "mixed":
            temperatures = config.synthesis.temperatures
            writers = [replace(w, sampling=replace(w.sampling, temperature=t)) for w in writers for t in temperatures]
        synthesizer = Synthesizer(config, self._bm25, writers)
        synthesizer.synthesize(data, sampled, study.training_questions, study.questions, folder, identity)

    def train(self, arm: str, data: Location, folder: Location, twin: Location | None = None) -> None:
        study, config = self._study, self._config
        identity = detector_identity(study, arm)
        if is_finished(folder, DETECTOR, identity):
            return
        recipe = Recipe(training_of(config, arm), config.seed, config.calibration.min_words)
        self.synthesize(
            identity["synthesis.data"], data, None if recipe.config.use_question else recipe.config.target_fpr
        )
        splits = recipe.splits([*read_examples(str(data), config), *study.labelled])
        writers = (
            study.generators[name].identity.get("model", "a plug-in") for name in identity["synthesis.generator"]
        )
        origin = {
            "human text": f"{sum(self.index.sizes):,} passages of one corpus, which were taken as human-written",
            "LLM text": f"{identity['synthesis.data']} data by {', '.join(writers)}",
            **({"further labelled texts": f"{len(study.labelled):,}"} if study.labelled else {}),
        }
        trainer = Trainer(arm, recipe, study.bases[arm], self.pool, config, folder, study.first_steps.get(arm), twin)
        trainer.train(splits, identity, origin)

    def system(self, detectors: Mapping[str, PinnedDetector]) -> System:
        study, config = self._study, self._config
        arms: dict[str, Arm] = {"none": Unfiltered(), "oracle": Oracle()}
        for arm, pinned in detectors.items():
            if not pinned.policy.target_fpr:
                log.info(
                    "%s is %s", arm, calibration_status(pinned.policy, pinned.model.config.kind).partition(". See")[0]
                )
            arms[arm] = Filtered(pinned.joined(arm, self.pool.detector), pinned.policy, pinned.used_texts)
        judge = config.judge.generator
        return System(
            config,
            self._corpus(),
            self.pool.reranker(study.reranker) if study.reranker else None,
            {arm: arms[arm] for arm in config.arms},
            [
                replace(writer, watermark=watermark_of(writer.sampling))
                for writer in map(self._writer, config.loop_generators)
            ],
            Judge(self._writer(judge).generator, config.judge, config.prompts.judge, config.seed) if judge else None,
            self._attack(),
        )

    def _attack(self) -> Attack | None:
        config = self._config
        if not (name := config.attack.paraphraser):
            return None
        generator, settings = config.paraphraser(name)
        writer = self._writer(generator)
        return Attack(Paraphraser(name, writer.generator, writer.sampling, settings), config.attack, config.generation)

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
