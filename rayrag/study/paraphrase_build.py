"""`rayrag paraphrase build`: an HLPC-style data set."""

import dataclasses
import time
from dataclasses import replace

import yaml

from rayrag.config.loading import flatten
from rayrag.config.schema import Config, ParaphraserConfig, RetrieverConfig
from rayrag.errors import UserError
from rayrag.extras import require_extra
from rayrag.generation.paraphrasing import Paraphraser
from rayrag.hashing import fingerprint
from rayrag.paraphrase.dataset import PARAPHRASES, write_dataset
from rayrag.paraphrase.items import sample_items
from rayrag.retrieval.encoders import pin_encoder
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity, begin, claim, is_finished, write_manifest
from rayrag.study.identities import (
    generator_identity,
    paraphraser_identity,
)
from rayrag.study.preflight import Study
from rayrag.study.readiness import require_generators
from rayrag.study.running import running
from rayrag.watermark.spec import identity_of, save_spec


def build(config: Config, out: Location) -> None:
    started = time.monotonic()
    study, settings = Study(config), config.paraphrase
    for key, value in (("paraphrase.sources", settings.sources), ("paraphrasers", config.paraphrasers)):
        if not value:
            raise UserError(f"{key} is not set: see the paraphrase-demo preset for an example")
    study.check_reuse()
    require_extra("paraphrase.encoder", "sentence_transformers", "dense")
    writers = _writers(study)
    rewriters = {f"paraphrasers.{name}": config.paraphraser(name) for name in config.paraphrasers}
    if summarizer := settings.summarizer:
        summarizer = replace(summarizer, sentences=summarizer.sentences or 0)
        rewriters["paraphrase.summarizer"] = summarizer.generator or "", summarizer
    encoder = pin_encoder(RetrieverConfig(model=settings.encoder, normalize=True))
    identity: Identity = {"seed": config.seed, "paraphrase.rounds": settings.rounds, "generators": writers}
    identity |= flatten("paraphrase.encoder", encoder.identity)
    for key, rewriter in rewriters.items():
        identity |= paraphraser_identity(study, key, *rewriter)

    from rayrag.models.loading import load_tokenizer

    pinned = {name: study.generators[name].config for name in writers}
    specs = {name: generator.watermark for name, generator in pinned.items() if generator.watermark}
    for name in writers:
        identity |= generator_identity(study, name)
        identity |= flatten(f"generators.{name}.watermark", identity_of(specs[name]) if name in specs else None)
    tokenizers = {name: load_tokenizer(generator.model, generator.revision) for name, generator in pinned.items()}
    new_tokens = min(generator.max_new_tokens for generator in pinned.values())
    items = sample_items(settings, config.seed, tokenizers[writers[0]], new_tokens)
    if not summarizer and (source := next((item.source for item in items if item.is_summarized), None)):
        raise UserError(f"{source} pairs texts with summaries: set paraphrase.summarizer, or its summarize=false")
    identity = {"paraphrase.pairs": settings.pairs, "paraphrase.sources": fingerprint(items)} | identity
    with claim(out, PARAPHRASES):
        if is_finished(out, PARAPHRASES, identity):
            return
        begin(out, PARAPHRASES, identity, "watermarks")
        used = {name: study.generators[name] for name in (*writers, *(name for name, _ in rewriters.values()))}
        require_generators(used)
        with running(config, {**used, "encoder": encoder}, out) as pool:
            from rayrag.paraphrase.build import Builder, Continuer

            def paraphraser(key: str, generator: str, how: ParaphraserConfig) -> Paraphraser:
                model = used[generator]
                return Paraphraser(key.partition(".")[2], pool.generator(generator, model), model.config, how)

            ready = {key: paraphraser(key, *rewriter) for key, rewriter in rewriters.items()}
            continuers = {n: Continuer(pool.generator(n, used[n]), pinned[n], tokenizers[n]) for n in writers}
            shortening = ready.pop("paraphrase.summarizer", None)
            rows = Builder(config, continuers, shortening, list(ready.values()), pool.encoder(encoder)).build(items)
        write_dataset(out, rows)
        for name, spec in specs.items():
            save_spec(out / f"watermarks/{name}.yaml", spec)
        resolved = dataclasses.asdict(replace(config, generators={n: m.config for n, m in study.generators.items()}))
        kept = {key: resolved[key] for key in ("note", "seed", "generators", "paraphrasers", "paraphrase")}
        (out / "config.yaml").write_bytes(yaml.safe_dump(kept, sort_keys=False).encode())
        seconds = {"build": round(time.monotonic() - started, 1)}
        write_manifest(out, PARAPHRASES, identity, finished=True, rows={"texts": len(rows)}, seconds=seconds)


def _writers(study: Study) -> list[str]:
    """The generators that write documents."""
    if not (names := list(study.config.loop_generators)):
        raise UserError("generators: at least one must have in_loop=true, to write the documents")
    for name in names:
        checkpoint = study.generators[name].checkpoint
        if not checkpoint or checkpoint.is_seq2seq:
            raise UserError(
                f"generators.{name} cannot continue a text, which takes a causal model on transformers or vLLM. "
                f"If it only paraphrases, set generators.{name}.in_loop=false"
            )
    return names
