"""All that determines each result of a study. A finished result is refused if any of it has changed."""

from rayrag.config.loading import flatten, training_of
from rayrag.config.schema import (
    MODES,
    Config,
    FilterConfig,
    ParaphraserConfig,
    data_name,
)
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.retrievers import search_settings
from rayrag.simulation.tables import Identities
from rayrag.storage.manifest import Identity
from rayrag.study.preflight import Study
from rayrag.training.base import training_identity
from rayrag.watermark.spec import identity_of


def run_identities(study: Study) -> Identities:
    """These take every input and every model to compute, and so check them all."""
    config = study.config
    judge = config.judge.generator
    answers: Identity = {"judge.generator": judge, "prompts.answer": config.prompts.answer}
    if judge:
        answers |= _settings(config, "judge") | {"prompts.judge": config.prompts.judge}
        answers |= flatten(f"generators.{judge}", study.generators[judge].identity)
    return Identities(loop_identity(study), answers, {arm: _arm_identity(study, arm) for arm in config.arms})


def data_identity(study: Study, data: str) -> Identity:
    config = study.config
    writers = config.synthesis_generators(data)
    identity = _writing_identity(study, writers, "question")
    identity |= flatten("synthesis", config.synthesis) | {"synthesis.generator": writers}
    if data != "mixed":
        del identity["synthesis.temperatures"]
    identity |= flatten("retriever", search_settings(config.retriever.as_bm25)) | study.corpus.identity
    identity["synthesis.data"] = data_name(data)
    identity["train_questions"] = fingerprint(bool(config.train_questions), study.training_questions)
    return identity


def detector_identity(study: Study, arm: str) -> Identity:
    return weights_identity(study, arm) | (study.first_steps[arm].identity if arm in study.first_steps else {})


def weights_identity(study: Study, arm: str) -> Identity:
    data = study.config.detectors[arm].data
    assert data is not None
    training = training_identity(training_of(study.config, arm), study.bases[arm], study.config)
    return data_identity(study, data) | training | {"labelled": fingerprint(study.labelled)}


def loop_identity(study: Study) -> Identity:
    config = study.config
    identity: Identity = {"generators": list(config.loop_generators)}
    identity |= _writing_identity(study, list(config.loop_generators)) | _settings(config, "candidates", "generation")
    identity |= flatten("retriever", search_settings(config.retriever) | study.retriever.identity)
    for name in config.loop_generators:
        if spec := study.generators[name].config.watermark:
            identity |= flatten(f"generators.{name}.watermark", identity_of(spec))
    if attacker := config.attack.paraphraser:
        identity |= _settings(config, "attack") | paraphraser_identity(
            study, f"paraphrasers.{attacker}", *config.paraphraser(attacker)
        )
    if config.retriever.uses_index:
        identity |= study.corpus.identity
    elif config.retriever.method == "pyserini":
        identity |= {"index.stemming": config.index.stemming, "index.stopwords": config.index.stopwords}
    return identity | flatten("reranker", study.reranker and study.reranker.identity)


def _arm_identity(study: Study, arm: str) -> Identity:
    policy = study.config.filter_of(arm)
    identity = {} if arm == "none" or policy == FilterConfig() else flatten("filter", policy)
    if arm in study.bases:
        return identity | detector_identity(study, arm)
    ready = study.ready_detectors.get(arm)
    return identity | (flatten(f"detectors.{arm}", ready.identity) if ready else {})


def _writing_identity(study: Study, generators: list[str], *prompts: str) -> Identity:
    """What the loop and the synthesis both depend on."""
    config = study.config
    identity = _settings(config, "seed", "num_questions", "question_seed", "context_passages")
    identity |= {"the names of questions": sorted(config.questions), "questions": fingerprint(study.questions)}
    identity |= {f"generation.{key}": getattr(config.generation, key) for key in ("min_words", "max_words", "attempts")}
    identity |= {f"prompts.{name}": getattr(config.prompts, name) for name in (*MODES, *prompts)}
    for name in generators:
        identity |= generator_identity(study, name)
    return identity


def generator_identity(study: Study, name: str) -> Identity:
    sampling = {key: getattr(study.config.generators[name], key) for key in ("temperature", "max_new_tokens")}
    return flatten(f"generators.{name}", study.generators[name].identity | sampling)


def paraphraser_identity(study: Study, key: str, generator: str, config: ParaphraserConfig) -> Identity:
    checkpoint = study.generators[generator].checkpoint
    if checkpoint and checkpoint.is_seq2seq == (config.kind == "chat") and not config.prompt:
        wanted = "seq2seq or dipper" if checkpoint.is_seq2seq else "chat"
        raise UserError(f"{key}.kind is {config.kind}, and {checkpoint.model} needs {wanted}")
    return flatten(key, config) | generator_identity(study, generator)


def _settings(config: Config, *keys: str) -> Identity:
    return {key: value for name in keys for key, value in flatten(name, getattr(config, name)).items()}
