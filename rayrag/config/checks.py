"""What the types cannot say: ranges, choices, and names that must refer to something."""

import dataclasses
import re
import string
from collections.abc import Collection

from rayrag.config.schema import (
    MODES,
    UNDETECTED_ARMS,
    Config,
    DetectorConfig,
    FilterConfig,
    GeneratorConfig,
    ModelConfig,
    ParaphraserConfig,
    Prompts,
    RetrieverConfig,
    TrainingConfig,
    WatermarkConfig,
)
from rayrag.errors import UserError

_DTYPES = ("auto", "float32", "bfloat16", "float16")
_BACKENDS = ("transformers", "vllm", "openai")
_RETRIEVER_KEYS = {
    "bm25": set(),
    "dense": set(vars(RetrieverConfig())) - {"lucene"},
    "pyserini": {"lucene"},
    "own": {"plugin", "options"},
}


def check_config(config: Config) -> None:
    _check_ranges(config)
    _check_names(config)
    _check_retriever(config.retriever)
    _check_models(config)
    _check_prompts(config.prompts)
    _check_paraphrasing(config)
    check_filter("filter.", config.filter)
    _positive(
        config.serve, "serve.", *(name for name in _numbers(config.serve) if name not in ("cache_mb", "trust_metadata"))
    )
    _require(min(config.serve.cache_mb, config.quote) >= 0, "serve.cache_mb and quote cannot be negative")
    _check_variable("serve.api_key_env", config.serve.api_key_env)
    check_training(config.training, "training")


def check_filter(prefix: str, config: FilterConfig) -> None:
    _one_of(f"{prefix}action", config.action, ("drop", "tag"))
    _require(config.min_kept >= 0, f"{prefix}min_kept cannot be negative")


def check_training(training: TrainingConfig, prefix: str) -> None:
    _positive(training, f"{prefix}.", "epochs", "learning_rate", "top_layers", "max_words", "max_tokens")
    _require(training.batch_size >= 2, f"{prefix}.batch_size must be 2 or more")
    _one_of(f"{prefix}.recipe", training.recipe, ("guarded", "plain"))
    _one_of(f"{prefix}.loss", training.loss, ("cross-entropy", "mpu"))
    for share in ("short_share", "hard_share"):
        _require(0 <= getattr(training, share) <= 1, f"{prefix}.{share} must lie between 0 and 1")
    _require(training.ngram_weight >= 0, f"{prefix}.ngram_weight cannot be negative")
    _one_of(f"{prefix}.dtype", training.dtype, ("auto", "float32", "bfloat16"))
    _require(0 <= training.warmup <= 1, f"{prefix}.warmup is a share of the steps, between 0 and 1")
    rate = training.target_fpr
    _require(rate is None or 0 < rate < 1, f"{prefix}.target_fpr must lie between 0 and 1 (0.01 is 1%)")


def _check_ranges(config: Config) -> None:
    _positive(config, "", "num_questions", "loops", "candidates", "context_passages")
    _positive(config.index, "index.", "max_words", "passage_words")
    _positive(config.judge, "judge.", "max_new_tokens", "attempts")
    _positive(config.generation, "generation.", "passages_per_question", "min_words", "max_words", "attempts")
    _positive(config.synthesis, "synthesis.", "num_questions", "question_tokens", "calibration_passages")
    _positive(config.calibration, "calibration.", "min_words", "max_texts", "window_words")
    _one_of("calibration.unit", config.calibration.unit or "documents", ("documents", "passages"))
    _require(min(config.synthesis.temperatures, default=-1) >= 0, "synthesis.temperatures takes numbers from 0 up")
    _positive(config.resources, "resources.", *(name for name in _numbers(config.resources) if name != "gpus"))
    _require((config.resources.gpus or 0) >= 0, "resources.gpus cannot be negative")
    for name, resources in config.resources.models.items():
        _positive(resources, f"resources.models.{name}.", *_numbers(resources))
    _require(config.context_passages <= config.candidates, "context_passages cannot exceed candidates")
    _require(
        config.generation.min_words <= config.generation.max_words,
        "generation.min_words cannot exceed generation.max_words",
    )
    _require(all(k > 0 for k in config.human_at), "human_at takes positive ranks")
    _require(
        all(0 < abs(loop) <= config.loops for loop in config.answer_loops or []),
        f"answer_loops must lie between 1 and loops ({config.loops}); -1 is the last loop",
    )
    _require(config.judge.temperature >= 0, "judge.temperature cannot be negative")
    _require(0 < config.synthesis.held_out < 1, "synthesis.held_out must lie between 0 and 1")
    weights = config.generation.modes
    for mode in weights:
        _one_of("a key of generation.modes", mode, MODES)
    _require(
        sum(weights.values()) > 0 and min(weights.values()) >= 0,
        "generation.modes needs a positive weight, and no negative one",
    )


def _check_names(config: Config) -> None:
    taken = ["reranker", "encoder", *UNDETECTED_ARMS]
    for name in (*config.detectors, *config.generators, *config.likelihoods):
        _require(re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name), f"{name!r}: a name takes a-z, 0-9, - and _")
        _require(name not in taken, f"the name {name} is taken: give this model another")
        taken.append(name)
    _require(config.arms and len(set(config.arms)) == len(config.arms), "arms must list each arm once")
    for arm in config.arms:
        _one_of("each of arms", arm, (*UNDETECTED_ARMS, *config.detectors))
    for name, resources in config.resources.models.items():
        _one_of(
            "a key of resources.models",
            name,
            ("reranker", "encoder", "detector", *config.generators, *config.detectors, *config.likelihoods),
        )
        is_vllm = name in config.generators and config.generators[name].uses("vllm")
        _require(
            is_vllm or (resources.tensor_parallel or 1) == 1, f"tensor_parallel needs vllm, and {name} does not use it"
        )
    for key, section in (("judge", config.judge), ("synthesis", config.synthesis)):
        if section.generator is not None:
            _one_of(f"{key}.generator", section.generator, config.generators)
    _require("all" not in config.questions, "questions: `all` names the pooled rows; choose another name")
    _check_data("synthesis.data", config.synthesis.data)


def _check_retriever(config: RetrieverConfig) -> None:
    method = config.method
    _one_of("retriever.kind", method, _RETRIEVER_KEYS)
    for name, default in vars(RetrieverConfig()).items():
        # k1 and b always count: training data is written from BM25's hits.
        is_used = name in ("kind", "k1", "b", *_RETRIEVER_KEYS[method])
        _require(is_used or getattr(config, name) == default, f"retriever.{name} is no setting of a {method} retriever")
    _require(config.k1 >= 0, "retriever.k1 cannot be negative")
    _require(0 <= config.b <= 1, "retriever.b must lie between 0 and 1")
    _positive(config, "retriever.", "max_tokens", "probes", "rescored")
    _one_of("retriever.faiss", config.faiss or "flat", ("flat", "ivfpq"))
    _one_of("retriever.pooling", config.pooling or "mean", ("mean", "cls", "lasttoken"))
    if method in ("dense", "own"):
        _check_model("retriever", config)


def _check_models(config: Config) -> None:
    if config.reranker:
        _check_model("reranker", config.reranker)
        _positive(config.reranker, "reranker.", "max_tokens")
    for name, generator in config.generators.items():
        key = f"generators.{name}"
        _check_model(key, generator)
        _one_of(f"{key}.backend", generator.backend, _BACKENDS)
        _check_endpoint(key, generator)
        if generator.watermark:
            has_logits = generator.uses("transformers") or generator.uses("vllm")
            _require(has_logits, f"{key}.watermark needs the model's logits, which an endpoint or a plugin hides")
            _check_watermark(f"{key}.watermark", generator.watermark)
        _positive(generator, f"{key}.", "max_new_tokens")
        _require(generator.temperature >= 0, f"{key}.temperature cannot be negative")
        _require(0 < generator.top_p <= 1, f"{key}.top_p must lie between 0 and 1")
    for name, detector in config.detectors.items():
        _check_detector(f"detectors.{name}", detector)
    for name, scorer in config.likelihoods.items():
        _check_model(f"likelihoods.{name}", scorer)
        _require(config.retriever.uses_index, "likelihoods reads the human passages from rayrag's own index")
    if config.detector:
        _check_detector("detector", config.detector)
        _require(config.detector.filter is None, "detector.filter is for a run's arms: here, set filter.*")


def _check_detector(key: str, detector: DetectorConfig) -> None:
    _one_of(f"{key}.kind", detector.kind, ("classifier", "fast-detectgpt", "binoculars", "log-likelihood", "watermark"))
    check_filter(f"{key}.filter.", detector.filter or FilterConfig())
    for spec in detector.watermark:
        _check_watermark(f"{key}.watermark", spec)
    if detector.kind == "watermark":
        is_alone = not (detector.model or detector.plugin or detector.data or detector.training)
        _require(detector.watermark and is_alone, f"{key} is of kind watermark, and takes `watermark` and no model")
        return
    is_classifier, has_reference = detector.kind == "classifier", bool(detector.reference_model)
    _require(is_classifier or not detector.plugin, f"{key}.kind is for models, and a plugin is its own kind")
    _require(has_reference or detector.kind != "binoculars", f"{key}.reference_model must name Binoculars' observer")
    takes_reference = detector.kind in ("fast-detectgpt", "binoculars")
    _require(takes_reference or not has_reference, f"{key}.reference_model is for fast-detectgpt and binoculars")
    _require(detector.data or not detector.training, f"{key}.training needs {key}.data, which says what to train on")
    if detector.data:
        _check_data(f"{key}.data", detector.data)
        _require(detector.threshold is None, f"{key}.threshold is for ready detectors: see {key}.training.target_fpr")
    if not (detector.data and is_classifier):
        _check_model(key, detector)
        _positive(detector, f"{key}.", "max_tokens")
        return
    for field, default in vars(DetectorConfig()).items():
        _require(
            field in ("data", "training", "watermark", "filter") or getattr(detector, field) == default,
            f"{key}.{field} is for ready detectors, and this one is trained: see {key}.training",
        )


def _check_model(key: str, model: ModelConfig) -> None:
    _require(model.model or model.plugin, f"{key} needs a model or a plugin")
    _one_of(f"{key}.dtype", model.dtype, _DTYPES)


def _check_endpoint(key: str, generator: GeneratorConfig) -> None:
    """No message repeats the value, which may be a key given by mistake."""
    if not generator.uses("openai"):
        _require(generator.base_url is None, f"{key}.base_url needs {key}.backend=openai")
        return
    _require(
        re.fullmatch(r"https?://[^@?#\s]+", generator.base_url or ""),
        f"{key}.base_url must be the endpoint's http(s) address, with no password or query in it",
    )
    _check_variable(f"{key}.api_key_env", generator.api_key_env)


def _check_variable(key: str, name: str | None) -> None:
    _require(
        name is None or re.fullmatch(r"[A-Z_][A-Z0-9_]*", name),
        f"{key} takes the name of an environment variable, in capitals, and not the key itself",
    )


def _check_watermark(key: str, spec: WatermarkConfig) -> None:
    _check_variable(f"{key}.key_env", spec.key_env)
    _require(0 < spec.gamma < 1, f"{key}.gamma must lie between 0 and 1")
    _positive(spec, f"{key}.", "delta", "vocab_size")


def _check_paraphrasing(config: Config) -> None:
    study, attack = config.paraphrase, config.attack
    _positive(study, "paraphrase.", "pairs", "rounds")
    for name, source in study.sources.items():
        _require(source.file, f"paraphrase.sources.{name} needs a file")
        _positive(source, f"paraphrase.sources.{name}.", "prompt_tokens", "min_tokens", "max_tokens")
    for name, paraphraser in config.paraphrasers.items():
        _check_paraphraser(f"paraphrasers.{name}", paraphraser, config.paraphraser(name)[0], config)
    if study.summarizer:
        _check_paraphraser("paraphrase.summarizer", study.summarizer, study.summarizer.generator or "", config)
    _require(0 < attack.share <= 1, "attack.share must be above 0 and at most 1")
    _positive(attack, "attack.", "rounds")
    if attack != type(attack)():
        _require(config.paraphrasers, "attack needs a paraphraser: give paraphrasers.NAME.generator=GENERATOR")
        _one_of("attack.paraphraser", attack.paraphraser or "", config.paraphrasers)


def _check_paraphraser(key: str, paraphraser: ParaphraserConfig, generator: str, config: Config) -> None:
    _one_of(f"{key}.generator", generator, config.generators)
    _one_of(f"{key}.kind", paraphraser.kind, ("chat", "seq2seq", "dipper"))
    _require((paraphraser.sentences or 0) >= 0, f"{key}.sentences cannot be negative")
    for name in ("lexical_diversity", "order_diversity"):
        _require(getattr(paraphraser, name) in range(0, 101, 20), f"{key}.{name} must be 0, 20, 40, 60, 80 or 100")
    for name in ["prompt"] if paraphraser.kind == "dipper" else ["lexical_diversity", "order_diversity", "context"]:
        is_unset = getattr(paraphraser, name) == getattr(ParaphraserConfig, name)
        _require(is_unset, f"{key}.{name} is no setting of a {paraphraser.kind} paraphraser")
    if paraphraser.prompt is not None:
        _check_template(f"{key}.prompt", paraphraser.prompt, {"text"})


def _check_data(key: str, data: str) -> None:
    _require(re.fullmatch(r"ft|mixed|rad(-[1-9]\d*)?", data), f"{key} must be ft, rad, rad-N or mixed, not {data!r}")


def _check_prompts(prompts: Prompts) -> None:
    for name, template in vars(prompts).items():
        _check_template(f"prompts.{name}", template, _placeholders(getattr(Prompts, name)))


def _check_template(key: str, template: str, wanted: set[str]) -> None:
    try:
        found = _placeholders(template)
    except ValueError:
        found = set()
    listed = " and ".join(f"{{{field}}}" for field in sorted(wanted))
    _require(found == wanted, f"{key} must use {listed} and no other; double a literal brace")


def _placeholders(template: str) -> set[str]:
    return {field for _, field, _, _ in string.Formatter().parse(template) if field is not None}


def _numbers(section: object) -> list[str]:
    fields = dataclasses.fields(section)  # type: ignore[arg-type]
    return [field.name for field in fields if isinstance(getattr(section, field.name), int | float)]


def _positive(section: object, prefix: str, *names: str) -> None:
    for name in names:
        value = getattr(section, name)
        _require(value is None or value > 0, f"{prefix}{name} must be above 0, not {value}")


def _one_of(key: str, value: str, choices: Collection[str]) -> None:
    _require(value in choices, f"{key} must be one of {', '.join(choices)}; {value!r} is not")


def _require(holds: object, message: str) -> None:
    if not holds:
        raise UserError(message)
