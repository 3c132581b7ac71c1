"""`rayrag index`, `synthesize` and `train`: one stage of the study, into a folder of its own.

Modules that import Ray are imported inside the session, which sets Ray's environment first.
"""

from rayrag.config.schema import Config
from rayrag.detection.folder import DETECTOR
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.indexing.source import find_corpus
from rayrag.retrieval.index import INDEX, Index
from rayrag.retrieval.retrievers import RetrieverSpec, pin_retriever
from rayrag.runtime.session import ray_session
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, claim, is_finished
from rayrag.study.identities import data_identity
from rayrag.study.preflight import Study
from rayrag.study.readiness import files_for_actors, require_generators
from rayrag.study.running import running
from rayrag.training.base import pin_base, training_identity
from rayrag.training.examples import DATA, labelled_examples, read_examples
from rayrag.training.recipe import Recipe


def index(config: Config, out: Location) -> None:
    """Given a finished index as its own output, it adds what a dense retriever needs."""
    corpus = find_corpus(config.corpus, config)
    if corpus.index not in (None, out):
        raise UserError(f"{corpus.index} is an index already. To add a dense retriever to it, give it as --out too")
    if not config.retriever.uses_index:
        raise UserError(f"a {config.retriever.method} retriever brings its own index")
    retriever = pin_retriever(config.retriever)
    with claim(out, INDEX):
        if is_finished(out, INDEX, corpus.identity) and RetrieverSpec.on(Index(out), retriever).is_built():
            return
        with ray_session(config.resources):
            from rayrag.indexing.build import build_index
            from rayrag.indexing.embedding import build_dense
            from rayrag.runtime.visibility import require_shared

            require_shared(out, files_for_actors({"encoder": retriever}))
            build_index(corpus, config, out)
            build_dense(RetrieverSpec.on(Index(out), retriever), config.resources)


def synthesize(config: Config, out: Location) -> None:
    study = Study(config)
    study.check_reuse()
    identity = data_identity(study, config.synthesis.data)
    with claim(out, DATA):
        if not is_finished(out, DATA, identity):
            models = {name: study.generators[name] for name in config.synthesis_generators(config.synthesis.data)}
            require_generators(models)
            with ray_session(config.resources):
                from rayrag.study.stages import open_stages

                with open_stages(study, models, out) as stages:
                    stages.synthesize(config.synthesis.data, out)


def train(data: str, config: Config, out: Location) -> None:
    Study(config).check_reuse()
    if config.where and (Location.of(data) / MANIFEST).is_file():
        raise UserError("where= narrows files, and this is synthesized data")
    examples = [*read_examples(data, config), *labelled_examples(config.labelled, config)]
    recipe = Recipe(config.training, config.seed, config.calibration.min_words)
    splits = recipe.splits(examples)
    if config.detector and (config.detector.kind == "classifier" or config.detector.watermark):
        raise UserError("train takes a zero-shot --detector. To go on from a classifier, set training.base")
    base = pin_base(config.training, config.detector)
    identity = training_identity(config.training, base, config) | {"data": fingerprint(examples)}
    with claim(out, DETECTOR):
        if not is_finished(out, DETECTOR, identity):
            (out / "fitting").delete()  # corpus text that a failed `fit` may have left
            with running(config, {DETECTOR: base}, out, "training/work") as pool:
                from rayrag.training.detector import Trainer

                generators = ", ".join(sorted({example.generator for example in examples} - {""}))
                origin = {"data": f"{len(examples):,} given texts", "generators": generators or "not known"}
                Trainer(DETECTOR, recipe, base, pool, config, out).train(splits, identity, origin)
