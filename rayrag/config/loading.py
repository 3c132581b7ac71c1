"""From a preset or YAML file and `key=value` settings to a checked Config."""

import copy
import dataclasses
import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from rayrag.config.checks import check_config, check_training
from rayrag.config.schema import MODES, Config, TrainingConfig
from rayrag.config.watermarks import spell_out_watermarks, with_generators_watermarks
from rayrag.errors import UserError, first_line

PRESETS = Path(__file__).parent / "presets"

# A mapping given for one of these stands for the whole; any other is merged into what is there.
_REPLACED = ("questions", "generation.modes", "paraphrase.sources")
_SOURCE_FILE = re.compile(r"^paraphrase\.sources\.([^.=]+)(?:\.file)?=(?!null$|\{)")
_IS_TEXT = re.compile(r"prompts\.|note|where|.*\.prompt$")
_MOST_BYTES = 1 << 20
_START: dict[str, Any] = {
    "detectors": {
        "ots": {"model": "openai-community/roberta-base-openai-detector"},
        "ft": {"data": "ft"},
        "rad": {"data": "rad"},
        "mixed": {"data": "mixed"},
    },
    "generation": {"modes": dict.fromkeys(MODES, 1.0)},
}


def load_config(source: str | None, settings: Sequence[str] = (), detector: str | None = None) -> Config:
    """`detector`: a folder, a Hub id, a plug-in or a YAML file of one detector's settings."""
    tree = copy.deepcopy(_START)
    layers = _layers(source, ()) if source else []
    for setting in (setting for setting in settings if setting.startswith("extends=")):
        layers = [*_layers(setting.removeprefix("extends="), ()), *layers[-1:]]
    settings = [setting for setting in settings if not setting.startswith("extends=")]
    for layer in layers:
        for key, value in layer.items():
            _assign(tree, str(key), value)
    if detector and detector.lower().endswith((".yaml", ".yml")):
        for layer in _layers(detector, ()):
            _assign(tree, "detector", layer)
    elif detector == "watermark" and not Path(detector).exists():
        _assign(tree, "detector.watermark", True)
    elif detector:
        _assign(tree, "detector.plugin" if re.fullmatch(r"[^:]+:\w+", detector) else "detector.model", detector)
    if any(setting.startswith("questions.") and not setting.endswith("=null") for setting in settings):
        tree["questions"] = {}
    settings = [_SOURCE_FILE.sub(r"paraphrase.sources.\1.file=", setting) for setting in settings]
    named = {found[1] for found in map(_SOURCE_FILE.match, settings) if found}
    if named - {*((tree.get("paraphrase") or {}).get("sources") or ())}:  # new names replace the config's own
        _assign(tree, "paraphrase.sources", {})
    for setting in sorted(settings, key=lambda setting: not setting.partition("=")[0].endswith((".model", ".base"))):
        key, has_value, text = setting.partition("=")
        if not has_value or not key.strip():
            raise UserError(f"{setting!r} is not a setting: write key=value")
        _assign(tree, key.strip(), text if _IS_TEXT.match(key) else _parse_value(text))
    tree = _spelled_out(tree)
    spell_out_watermarks(tree, lambda file: _layers(file, ())[-1])
    config = with_generators_watermarks(_typed(Config, tree))
    config = dataclasses.replace(config, stated_index=list(tree.get("index") or ()))
    check_config(config)
    for name in config.detectors:
        check_training(training_of(config, name), f"detectors.{name}.training")
    return config


def training_of(config: Config, arm: str) -> TrainingConfig:
    """The run's `training`, with the detector's own changes to it."""
    merged = dataclasses.asdict(config.training) | config.detectors[arm].training
    return _typed(TrainingConfig, merged, f"detectors.{arm}.training.")


def flatten(prefix: str, value: Any) -> dict[str, Any]:
    """Settings by their dotted keys."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if not isinstance(value, dict):
        return {prefix: value}
    return {key: leaf for name in value for key, leaf in flatten(f"{prefix}.{name}", value[name]).items()}


def _layers(source: str, seen: tuple[Path, ...], beside: Path = Path()) -> list[dict[Any, Any]]:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    path = presets.get(source, beside / Path(source).expanduser())
    if not path.is_file():
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(presets)})")
    if path.resolve() in seen:
        raise UserError(f"{path} extends itself")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is over the limit of 1 MB for a config. Is it a data file?")
    try:
        with path.open(encoding="utf-8-sig") as file:
            layer = OmegaConf.to_container(OmegaConf.load(file))
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError, OSError) as error:
        raise UserError(f"{path} is not valid UTF-8 YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply for a config") from None
    if not isinstance(layer, dict):
        raise UserError(f"{path} must hold settings, as `key: value` lines")
    parent = layer.pop("extends", None)
    return [*(_layers(str(parent), (*seen, path.resolve()), path.parent) if parent else []), layer]


def _parse_value(text: str) -> Any:
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"])))["value"]
    except yaml.YAMLError, OmegaConfBaseException:
        return text


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    if isinstance(value, dict) and value and key not in _REPLACED:
        for name, inner in sorted(value.items(), key=lambda item: item[0] not in ("model", "base")):
            _assign(tree, f"{key}.{name}", inner)
        return
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            # A source that was given as its file keeps it when one of its settings follows.
            is_source = key.startswith(f"paraphrase.sources.{parent}.") and tree.get(parent)
            tree[parent] = {"file": tree[parent]} if is_source else {}
        tree = tree[parent]
    if last in ("model", "base") and tree.get(last) not in (None, value) and "options" not in parents:
        for stale in ("revision", "llm_label", "allow_pickle"):  # they spoke of the model that is being replaced
            tree.pop(stale, None)
    tree[last] = value


def _spelled_out(tree: dict[str, Any]) -> dict[str, Any]:
    """Expand the short forms: one file for a list, `a,b` for a list, modes left out, and null to remove an entry."""
    if isinstance(tree.get("generation"), dict) and isinstance(modes := tree["generation"].get("modes"), dict | str):
        tree["generation"]["modes"] = dict.fromkeys(MODES, 0) | ({modes: 1} if isinstance(modes, str) else modes)
    for key in ("corpus", "train_questions", "labelled"):
        if not isinstance(tree.get(key), list | dict):
            tree[key] = [tree[key]] if tree.get(key) else []
    for key in ("arms", "answer_loops", "human_at", "by"):
        if isinstance(tree.get(key), str | int):
            tree[key] = [item.strip() for item in str(tree[key]).split(",")]
    for key, names in tree["columns"].items() if isinstance(tree.get("columns"), dict) else ():
        if key in ("human", "llm") and isinstance(names, str):
            tree["columns"][key] = [name.strip() for name in names.split(",")]
    if isinstance(files := tree.get("questions"), str | list):
        files = [files] if isinstance(files, str) else files
        tree["questions"] = {Path(str(file)).name.partition(".")[0]: file for file in files}
        if len(tree["questions"]) < len(files):
            raise UserError("questions: two files share a name. Name each, as in questions.nq=FILE")
    budgets = isinstance(tree.get("resources"), dict) and tree["resources"].get("models")
    if isinstance(study := tree.get("paraphrase"), dict) and isinstance(sources := study.get("sources"), dict):
        study["sources"] = {name: {"file": s} if isinstance(s, str) else s for name, s in sources.items() if s}
    for key in ("generators", "detectors", "questions", "paraphrasers", "likelihoods"):
        if isinstance(tree.get(key), dict):
            for name in (name for name, value in tree[key].items() if value is None and isinstance(budgets, dict)):
                cast(dict[str, Any], budgets).pop(name, None)
            tree[key] = {name: value for name, value in tree[key].items() if value is not None}
    return tree


def _typed[T](schema: type[T], values: dict[str, Any], prefix: str = "") -> T:
    merged = OmegaConf.structured(schema)
    for key, value in values.items():
        try:
            merged = OmegaConf.merge(merged, {key: value})
        except ConfigKeyError as error:
            names = [field.name for field in dataclasses.fields(cast(Any, error.object_type))]
            close = difflib.get_close_matches(str(error.key).lower(), names, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The settings there: {', '.join(names)}"
            raise UserError(f"{prefix}{_full_key(error, key, value)} is not a setting. {hint}") from None
        except (OmegaConfBaseException, TypeError) as error:
            raise UserError(f"{prefix}{_full_key(error, key, value)}: {first_line(error)}") from None
    try:
        return cast(T, OmegaConf.to_object(merged))
    except OmegaConfBaseException as error:
        raise UserError(f"{prefix}{error.full_key}: {first_line(error)}") from None


def _full_key(error: Exception, key: str, value: Any) -> str:
    """OmegaConf leaves out the parents of a node that it had to create."""
    tail = getattr(error, "full_key", None) or key
    return next((full for full in flatten(key, value) if f".{full}".endswith(f".{tail}")), tail)
