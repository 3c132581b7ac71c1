"""Every setting, with its default. docs/configuration.md describes them."""

from dataclasses import dataclass, field, replace
from typing import Any

from rayrag.errors import UserError

MODES = ("dg", "rag", "dr", "qcr")
UNDETECTED_ARMS = ("none", "oracle")


@dataclass(frozen=True)
class IndexConfig:
    max_words: int = 400
    passage_words: int = 100
    stemming: bool = True
    stopwords: bool = True


@dataclass(frozen=True)
class ModelConfig:
    model: str | None = None
    revision: str | None = None
    dtype: str = "auto"
    plugin: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    allow_pickle: bool = False


@dataclass(frozen=True)
class RetrieverConfig(ModelConfig):
    kind: str | None = None
    k1: float = 0.9
    b: float = 0.4
    lucene: str | None = None
    pooling: str | None = None
    normalize: bool | None = None
    query_prefix: str | None = None
    passage_prefix: str | None = None
    max_tokens: int | None = None
    faiss: str | None = None
    probes: int = 64
    rescored: int = 10

    @property
    def method(self) -> str:
        """The kind, stated or as the other settings imply it."""
        return self.kind or ("dense" if self.model else "pyserini" if self.lucene else "own" if self.plugin else "bm25")

    @property
    def uses_index(self) -> bool:
        return self.method in ("bm25", "dense")

    @property
    def as_bm25(self) -> RetrieverConfig:
        return RetrieverConfig(k1=self.k1, b=self.b)


@dataclass(frozen=True)
class RerankerConfig(ModelConfig):
    max_tokens: int = 512


@dataclass(frozen=True)
class WatermarkConfig:
    key_env: str | None = "RAYRAG_WATERMARK_KEY"
    """None takes transformers' public key."""
    gamma: float = 0.25
    delta: float = 2.0
    tokenizer: str | None = None
    revision: str | None = None
    vocab_size: int | None = None
    key_check: str | None = None


@dataclass(frozen=True)
class GeneratorConfig(ModelConfig):
    backend: str = "transformers"
    in_loop: bool = True
    temperature: float = 0.7
    top_p: float = 1.0
    presence_penalty: float = 0.0
    max_new_tokens: int = 128
    base_url: str | None = None
    api_key_env: str | None = None
    watermark: WatermarkConfig | None = None

    @property
    def own_watermark(self) -> WatermarkConfig:
        """With the generator's own tokenizer, unless the spec names one."""
        assert self.watermark is not None
        own = replace(self.watermark, tokenizer=self.model, revision=self.revision)
        return self.watermark if self.watermark.tokenizer else own

    def uses(self, backend: str) -> bool:
        return self.backend == backend and not self.plugin


@dataclass(frozen=True)
class FilterConfig:
    action: str = "drop"
    min_kept: int = 0


@dataclass(frozen=True)
class DetectorConfig(ModelConfig):
    """A ready detector (`model` or `plugin`), or one that the run trains (`data`).

    With `watermark` as well it is a chain, and with that alone a watermark detector.
    """

    kind: str = "classifier"
    reference_model: str | None = None
    reference_revision: str | None = None
    llm_label: int | None = None
    use_question: bool | None = None
    threshold: float | None = None
    max_tokens: int = 512
    data: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    watermark: list[WatermarkConfig] = field(default_factory=list)
    filter: FilterConfig | None = None
    """An arm's own, in place of the run's."""


@dataclass(frozen=True)
class ParaphraserConfig:
    generator: str | None = None
    """By default, the generator of the same name."""
    kind: str = "chat"
    prompt: str | None = None
    sentences: int | None = None
    """Per call; 0 is the whole text."""
    lexical_diversity: int = 60
    order_diversity: int = 0
    context: bool = False


@dataclass(frozen=True)
class AttackConfig:
    paraphraser: str | None = None
    share: float = 0.5
    rounds: int = 1


@dataclass(frozen=True)
class PairSource:
    """Human texts with their human paraphrases. What is left unset depends on whether those are summaries."""

    file: str = ""
    prompt_tokens: int | None = None
    min_tokens: int | None = None
    max_tokens: int = 512
    summarize: bool = True


@dataclass(frozen=True)
class ParaphraseConfig:
    sources: dict[str, PairSource] = field(default_factory=dict)
    pairs: int = 150
    rounds: int = 5
    summarizer: ParaphraserConfig | None = None
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    match_lengths: bool | None = None


@dataclass(frozen=True)
class JudgeConfig:
    generator: str | None = None
    temperature: float = 0.3
    max_new_tokens: int = 10
    attempts: int = 1


@dataclass(frozen=True)
class GenerationConfig:
    modes: dict[str, float] = field(default_factory=lambda: dict.fromkeys(MODES, 1.0))
    passages_per_question: int = 1
    min_words: int = 5
    max_words: int = 100
    attempts: int = 1


@dataclass(frozen=True)
class Prompts:
    """The instruction comes last: after a closing question, small models reply with one sentence."""

    dg: str = (
        "Question: {question}\n\n"
        "Write a background passage of about 100 words on this question, in the style of an encyclopedia."
    )
    rag: str = (
        "{context}\n\nQuestion: {question}\n\nUsing what the context tells you, write a detailed paragraph "
        "of about 100 words that answers the question and explains its background."
    )
    dr: str = (
        "Passage: {passage}\n\nRewrite the passage above as a paragraph of about 100 words. "
        "Keep its meaning, but use your own words and sentences."
    )
    qcr: str = (
        "Passage: {passage}\n\nQuestion: {question}\n\nRewrite the passage in your own words as a detailed "
        "paragraph of about 100 words that is centred on the question."
    )
    answer: str = "{context}\n\nUse the context above to answer the question.\n\nQuestion: {question}"
    judge: str = (
        "Question: {question}\nCorrect answer: {answer}\nResponse: {response}\n\n"
        "Does the response back the correct answer? Reply with one word, yes or no."
    )
    question: str = (
        "Passage: {passage}\n\nWrite one short factual question that the passage above answers. "
        "Reply with the question only."
    )


@dataclass(frozen=True)
class SynthesisConfig:
    data: str = "rad"
    generator: str | None = None
    temperatures: list[float] = field(default_factory=lambda: [0.4, 0.7, 1.0])
    num_questions: int = 1000
    question_tokens: int = 48
    held_out: float = 0.25
    calibration_passages: int = 2000


@dataclass(frozen=True)
class TrainingConfig:
    base: str = "FacebookAI/roberta-base"
    revision: str | None = None
    allow_pickle: bool = False
    llm_label: int | None = None
    recipe: str = "guarded"
    loss: str = "cross-entropy"
    pair_sources: bool = True
    short_share: float = 0.25
    hard_share: float = 0.5
    ngram_weight: float = 2.0
    use_question: bool = False
    target_fpr: float | None = 0.01
    epochs: int = 1
    batch_size: int = 32
    learning_rate: float = 5e-5
    warmup: float = 0.1
    dropout: bool = True
    top_layers: int | None = None
    max_words: int = 128
    max_tokens: int = 512
    dtype: str = "auto"


@dataclass(frozen=True)
class CalibrationConfig:
    min_words: int = 15
    set_aside: bool = False
    unit: str | None = None
    max_texts: int = 10_000
    window_words: int | None = None


@dataclass(frozen=True)
class Columns:
    """Of files in a layout that rayrag does not know."""

    text: str | None = None
    id: str | None = None
    title: str | None = None
    question: str | None = None
    question_id: str | None = None
    answers: str | None = None
    human: list[str] = field(default_factory=list)
    llm: list[str] = field(default_factory=list)

    @property
    def of_documents(self) -> dict[str, str]:
        return {role: name for role, name in (("text", self.text), ("id", self.id), ("title", self.title)) if name}

    @property
    def of_questions(self) -> dict[str, str]:
        roles = ("question", self.question), ("id", self.question_id), ("answers", self.answers)
        return {role: name for role, name in roles if name}


@dataclass(frozen=True)
class ServeConfig:
    replicas: int = 1
    api_key_env: str = "RAYRAG_API_KEY"
    max_body_mb: float = 4
    max_documents: int = 1000
    max_characters: int = 100_000
    max_requests: int = 32
    timeout_seconds: float = 60
    cache_mb: float = 64
    trust_metadata: bool = True


@dataclass(frozen=True)
class ModelResources:
    replicas: int | None = None
    batch_size: int | None = None
    memory_gb: float | None = None
    tensor_parallel: int | None = None
    concurrency: int = 16
    billions: float | None = None


@dataclass(frozen=True)
class Resources:
    """Where and how fast the work is done. None of these is part of a result's identity."""

    address: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    gpu_memory_gb: float | None = None
    shards: int | None = None
    retrievers: int = 1
    train_workers: int = 1
    shard_documents: int = 250_000
    stall_minutes: float = 30.0
    checkpoint_seconds: float = 60.0
    corpus_passages: int | None = None
    models: dict[str, ModelResources] = field(default_factory=dict)

    def of(self, model: str) -> ModelResources:
        return self.models.get(model, ModelResources())


@dataclass(frozen=True)
class Config:
    note: str | None = None
    corpus: list[str] = field(default_factory=list)
    where: str | None = None
    questions: dict[str, str] = field(default_factory=dict)
    train_questions: list[str] = field(default_factory=list)
    num_questions: int | None = 200
    question_seed: int = 0
    seed: int = 0
    loops: int = 10
    answer_loops: list[int] | None = None
    arms: list[str] = field(default_factory=lambda: ["none"])
    candidates: int = 100
    context_passages: int = 5
    human_at: list[int] = field(default_factory=lambda: [5, 20])
    reuse: bool = True
    reuse_from: str | None = None
    fetch: bool = False
    report: bool = True
    likelihoods: dict[str, ModelConfig] = field(default_factory=dict)
    index: IndexConfig = field(default_factory=IndexConfig)
    retriever: RetrieverConfig = field(default_factory=RetrieverConfig)
    reranker: RerankerConfig | None = None
    generators: dict[str, GeneratorConfig] = field(default_factory=dict)
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    generation: GenerationConfig = field(default_factory=GenerationConfig)
    prompts: Prompts = field(default_factory=Prompts)
    detectors: dict[str, DetectorConfig] = field(default_factory=dict)
    paraphrasers: dict[str, ParaphraserConfig] = field(default_factory=dict)
    attack: AttackConfig = field(default_factory=AttackConfig)
    paraphrase: ParaphraseConfig = field(default_factory=ParaphraseConfig)
    synthesis: SynthesisConfig = field(default_factory=SynthesisConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    labelled: list[str] = field(default_factory=list)
    columns: Columns = field(default_factory=Columns)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    detector: DetectorConfig | None = None
    by: list[str] | None = None
    work: str | None = None
    filter: FilterConfig = field(default_factory=FilterConfig)
    split: bool | None = None
    quote: int = 0
    serve: ServeConfig = field(default_factory=ServeConfig)
    resources: Resources = field(default_factory=Resources)
    stated_index: list[str] = field(default_factory=list)
    """Set by the loader: the keys of `index` that were given, which a finished index must agree with."""

    @property
    def loop_generators(self) -> dict[str, GeneratorConfig]:
        return {name: generator for name, generator in sorted(self.generators.items()) if generator.in_loop}

    def synthesis_generators(self, data: str) -> list[str]:
        """The first also writes the questions. `mixed` data has all generators, but for a judge outside the loop."""
        if not self.generators:
            raise UserError("generators is not set: give generators.NAME.model=MODEL")
        first = self.synthesis.generator or next(iter(self.generators))
        takes_all = data == "mixed" and not self.synthesis.generator
        return list(dict.fromkeys([first, *(self.loop_generators if takes_all else ())]))

    def filter_of(self, arm: str) -> FilterConfig:
        return (self.detectors[arm].filter if arm in self.detectors else None) or self.filter

    def paraphraser(self, name: str) -> tuple[str, ParaphraserConfig]:
        """Its generator's name, and its settings."""
        return self.paraphrasers[name].generator or name, self.paraphrasers[name]

    @property
    def arm_detectors(self) -> dict[str, DetectorConfig]:
        return {arm: self.detectors[arm] for arm in self.arms if arm not in UNDETECTED_ARMS}

    @property
    def needs_index(self) -> bool:
        return self.retriever.uses_index or any(detector.data for detector in self.arm_detectors.values())

    def is_answered(self, loop: int) -> bool:
        """Negative entries of `answer_loops` count back from the last loop."""
        return self.answer_loops is None or bool({loop, loop - self.loops - 1} & set(self.answer_loops))


def data_name(data: str) -> str:
    """`rad-2` is another name for `rad`."""
    return "rad" if data == "rad-2" else data


def synthesis_rounds(data: str) -> int:
    """`ft` and `rad-1` take one round, `rad` and `mixed` two, `rad-n` n."""
    return {"ft": 1, "rad": 2, "mixed": 2}.get(data) or int(data.removeprefix("rad-"))
