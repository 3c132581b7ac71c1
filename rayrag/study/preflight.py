"""Everything that can be checked and pinned before long work begins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from rayrag.config.loading import training_of
from rayrag.config.schema import (
    Config,
    DetectorConfig,
    GeneratorConfig,
    ModelConfig,
    RerankerConfig,
    RetrieverConfig,
)
from rayrag.corpus.questions import sample_questions
from rayrag.corpus.records import Question
from rayrag.detection.calibration import require_sample
from rayrag.detection.detectors import PinnedDetector, pin_detector, pin_scorer, pin_watermark_test, steps_of
from rayrag.errors import UserError
from rayrag.generation.generators import pin_generator
from rayrag.indexing.source import CorpusSource, find_corpus
from rayrag.models.checkpoint import is_folder
from rayrag.models.pinning import Pinned
from rayrag.retrieval.index import Index
from rayrag.retrieval.rerankers import pin_reranker
from rayrag.retrieval.retrievers import pin_retriever
from rayrag.storage.location import Location
from rayrag.training.base import pin_base
from rayrag.training.examples import Example, labelled_examples
from rayrag.training.questions import given_questions


@dataclass(frozen=True)
class Study:
    """Each part is checked when it is first asked for, so a command checks only what it uses."""

    config: Config

    @cached_property
    def corpus(self) -> CorpusSource:
        return find_corpus(self.config.corpus, self.config)

    @cached_property
    def retriever(self) -> Pinned[RetrieverConfig]:
        return pin_retriever(self.config.retriever)

    @property
    def given_index(self) -> Location | None:
        return self.corpus.index if self.config.needs_index else None

    @cached_property
    def _drawn(self) -> tuple[list[Question], list[Question]]:
        return sample_questions(
            self.config.questions, self.config.num_questions, self.config.question_seed, self.config.columns
        )

    @property
    def questions(self) -> list[Question]:
        return self._drawn[0]

    @cached_property
    def training_questions(self) -> list[Question]:
        given = given_questions(self.config, *self._drawn)
        if self.config.train_questions and not given:
            raise UserError("train_questions holds only evaluated questions, which are never trained on")
        return given

    @cached_property
    def reranker(self) -> Pinned[RerankerConfig] | None:
        return pin_reranker(self.config.reranker) if self.config.reranker else None

    @cached_property
    def generators(self) -> dict[str, Pinned[GeneratorConfig]]:
        if not self.config.generators:
            raise UserError("generators is not set: give generators.NAME.model=MODEL")
        return {name: pin_generator(name, config) for name, config in self.config.generators.items()}

    @cached_property
    def ready_detectors(self) -> dict[str, PinnedDetector]:
        ready = {arm: config for arm, config in self.config.arm_detectors.items() if not config.data}
        pinned = {arm: pin_detector(f"detectors.{arm}", config) for arm, config in ready.items()}
        for arm in (arm for arm, detector in pinned.items() if detector.policy.threshold is None):
            raise UserError(
                f"detectors.{arm} was never calibrated, and its score has no natural threshold. "
                f"Set detectors.{arm}.data=rad or .threshold, or give a folder from `rayrag calibrate`"
            )
        return pinned

    @cached_property
    def labelled(self) -> list[Example]:
        return labelled_examples(self.config.labelled, self.config)

    @cached_property
    def bases(self) -> dict[str, Pinned[DetectorConfig]]:
        """Where each arm that is trained starts from."""
        trained = [arm for arm, config in self.config.arm_detectors.items() if config.data]
        return {arm: pin_base(training_of(self.config, arm), self.config.detectors[arm]) for arm in trained}

    @cached_property
    def first_steps(self) -> dict[str, Pinned[DetectorConfig]]:
        """The watermark test of each chain that is trained."""
        specs = {arm: self.config.detectors[arm].watermark for arm in self.bases}
        return {arm: pin_watermark_test(f"detectors.{arm}", mine) for arm, mine in specs.items() if mine}

    @cached_property
    def likelihoods(self) -> dict[str, Pinned[DetectorConfig]]:
        return {name: pin_likelihood(name, model) for name, model in self.config.likelihoods.items()}

    @property
    def models(self) -> Mapping[str, Pinned[ModelConfig]]:
        detectors = [detector.steps(arm) for arm, detector in self.ready_detectors.items()]
        detectors += [steps_of(arm, base, self.first_steps.get(arm)) for arm, base in self.bases.items()]
        return {
            **({"encoder": self.retriever} if self.config.retriever.method == "dense" else {}),
            **({"reranker": self.reranker} if self.reranker else {}),
            **{name: model for steps in detectors for name, model in steps.items()},
            **self.generators,
        }

    def resolved(self) -> Config:
        """The config with its files and models pinned, so that it gives the same run from any folder."""
        config = self.config

        def absolute(source: str) -> str:
            return source if "://" in source else str(Location.of(source))

        def located(model: str) -> str:
            return absolute(model) if is_folder(model) else model

        ready = {arm: detector.config for arm, detector in self.ready_detectors.items()}
        trained = {
            arm: replace(detector, training=detector.training | {"base": located(base)})
            for arm, detector in config.detectors.items()
            if (base := detector.training.get("base"))
        }
        return replace(
            config,
            corpus=list(map(absolute, config.corpus)),
            questions={name: absolute(source) for name, source in config.questions.items()},
            train_questions=list(map(absolute, config.train_questions)),
            labelled=list(map(absolute, config.labelled)),
            reuse_from=config.reuse_from and absolute(config.reuse_from),
            index=Index(self.given_index).config if self.given_index else config.index,
            retriever=self.retriever.config,
            reranker=self.reranker.config if self.reranker else None,
            generators={name: pinned.config for name, pinned in self.generators.items()},
            detectors=config.detectors | trained | ready,
            training=replace(config.training, base=located(config.training.base)),
            likelihoods={
                name: ModelConfig(**{key: getattr(pinned.config, key) for key in vars(ModelConfig())})
                for name, pinned in self.likelihoods.items()
            },
        )

    def check_settings(self) -> None:
        """What a run needs and the other commands do not."""
        config = self.config
        for key in ("corpus", "questions", "generators")[not config.needs_index :]:
            if not getattr(config, key):
                raise UserError(f"{key} is not set: see the demo preset for an example")
        if not config.loop_generators:
            raise UserError("generators: at least one must have in_loop=true")
        for arm in (arm for arm, detector in config.arm_detectors.items() if detector.data):
            if fpr := training_of(config, arm).target_fpr:
                require_sample(config.synthesis.calibration_passages, fpr)

    def check_reuse(self) -> None:
        earlier = self.config.reuse_from
        if earlier and not (Location.of(earlier) / "work").is_folder():
            raise UserError(f"reuse_from: {earlier} is not a run with stored work")
        if earlier and not self.config.reuse:
            raise UserError("reuse_from needs reuse=true")


def pin_likelihood(name: str, model: ModelConfig) -> Pinned[DetectorConfig]:
    return pin_scorer(f"likelihoods.{name}", DetectorConfig(**vars(model), kind="log-likelihood"))


def pinned_detector(config: Config, to_calibrate: bool = False) -> PinnedDetector:
    """That of a command's --detector."""
    assert config.detector is not None
    if config.detector.data:
        raise UserError("detector.data is for a run's arms. Here, give a detector that is ready")
    Study(config).check_reuse()
    return pin_detector("detector", config.detector, to_calibrate)
