"""What a detector folder holds beside its checkpoint. None of it is corpus text."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.storage.location import Location
from rayrag.storage.manifest import read_manifest

DETECTOR = "detector"
_RECORD = "detector.json"
_USED_TEXTS = "used_texts.parquet"


def text_hash(text: str) -> str:
    return fingerprint(text)[:16]


def write_record(folder: Location, record: dict[str, Any], used_texts: Iterable[str]) -> None:
    hashes = pa.array(sorted(set(map(text_hash, used_texts))), pa.string())
    (folder / _USED_TEXTS).write_table(pa.table({"hash": hashes}))
    (folder / _RECORD).write_json(record)


def read_record(folder: Location) -> dict[str, Any] | None:
    """None for a checkpoint that rayrag did not train."""
    manifest = read_manifest(folder, DETECTOR)
    if manifest and not manifest["finished"]:
        raise UserError(f"{folder} is an unfinished detector: run the command that trains it again")
    return dict((folder / _RECORD).read_json()) if manifest else None


def read_used_texts(folder: Location) -> frozenset[str]:
    return frozenset((folder / _USED_TEXTS).read_table()["hash"].to_pylist())
