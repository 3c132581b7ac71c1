"""What generating and detecting must agree on. The key itself stays in the environment."""

import dataclasses
import hashlib
import os
import re
from dataclasses import replace
from functools import cache
from typing import Any

import yaml

from rayrag.config.schema import WatermarkConfig
from rayrag.errors import UserError
from rayrag.models.checkpoint import find_checkpoint, is_folder
from rayrag.storage.location import Location

Z_THRESHOLD = 4.0
_PUBLIC_KEY = 15485863  # transformers' default, and that of Kirchenbauer et al.


def read_key(spec: WatermarkConfig) -> int:
    """A whole number is transformers' `hashing_key`. Any other text is hashed to one."""
    if spec.key_env is None:
        return _PUBLIC_KEY
    text = os.environ.get(spec.key_env, "").strip()
    if not text.strip("0"):  # a key of 0 would give every token the same green list
        raise UserError(f"the watermark's key is read from {_variable(spec)}: set that to a long, secret phrase")
    if re.fullmatch(r"[0-9]{1,100}", text):
        return int(text)
    return int.from_bytes(hashlib.sha256(os.fsencode(text)).digest()[:8]) | 1


def pin_watermark(key: str, spec: WatermarkConfig) -> WatermarkConfig:
    if not spec.tokenizer:
        raise UserError(
            f"{key}: which watermark? Give a saved spec, such as RUN/watermarks/NAME.yaml. "
            "For a run's arm, set generators.NAME.watermark=true"
        )
    check = _key_check(read_key(spec))
    if spec.key_check not in (None, check):
        given = _variable(spec) if spec.key_env else "the public key"
        raise UserError(f"{key}: {given} is not the key that this spec was saved with")
    checkpoint = find_checkpoint(key, spec.tokenizer, spec.revision)
    size = spec.vocab_size or checkpoint.vocab_size
    if not size:
        raise UserError(f"{key}: the config of {spec.tokenizer} has no vocab_size")
    return replace(spec, tokenizer=checkpoint.model, revision=checkpoint.revision, vocab_size=size, key_check=check)


def identity_of(spec: WatermarkConfig) -> dict[str, Any]:
    """The variable that holds the key may change its name, and a folder may move."""
    identity = dataclasses.asdict(spec)
    del identity["key_env"]
    return identity | ({"tokenizer": "folder"} if is_folder(spec.tokenizer or "") else {})


def save_spec(file: Location, spec: WatermarkConfig) -> None:
    """The file is also a detector, for `--detector`."""
    file.write_bytes(yaml.safe_dump({"watermark": dataclasses.asdict(spec)}, sort_keys=False).encode())


def read_spec(file: Location) -> WatermarkConfig:
    return WatermarkConfig(**yaml.safe_load(file.read_bytes())["watermark"])


def _variable(spec: WatermarkConfig) -> str:
    """Another name is not repeated, as it may be a key given by mistake."""
    return spec.key_env if spec.key_env == WatermarkConfig.key_env and spec.key_env else "the variable in key_env"


@cache
def _key_check(key: int) -> str:
    """Tells keys apart in stored results. It is slow on purpose, so that trying keys against it is too."""
    return "scrypt-" + hashlib.scrypt(str(key).encode(), salt=b"rayrag watermark", n=1 << 14, r=8, p=1, dklen=8).hex()
