"""What a detector folder holds beside its checkpoint. None of it is corpus text."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from rayrag.config.schema import DetectorConfig, IndexConfig
from rayrag.corpus.chunking import cut
from rayrag.corpus.records import Document
from rayrag.detection.card import model_card
from rayrag.detection.policy import Policy
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.models.pinning import Pinned
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, read_manifest

DETECTOR = "detector"
_RECORD = "detector.json"
_CARD = "README.md"
_USED_TEXTS = "used_texts.parquet"


def text_hash(text: str) -> str:
    return fingerprint(" ".join(text.split()))[:16]


def was_used(text: str, used: frozenset[str], config: IndexConfig) -> bool:
    """As a whole, or in any of the passages that the index would cut it into."""
    if not used:
        return False
    return not used.isdisjoint(map(text_hash, [text, *(p.text for p in cut(Document("", "", text), config))]))


def llm_quantiles(scores: Sequence[float]) -> list[float]:
    """What a later calibration needs of held-out LLM text's scores."""
    return np.quantile(scores, np.linspace(0, 1, min(101, len(scores)))).tolist() if scores else []


def write_record(
    folder: Location,
    policy: Policy,
    scorer: Pinned[DetectorConfig] | None,
    watermark: Pinned[DetectorConfig] | None,
    facts: dict[str, Any],
    used: Iterable[str],
) -> None:
    """`scorer`: the model that the folder refers to, if it has no weights of its own. `used`: hashes of texts."""
    reference = scorer and {"config": dataclasses.asdict(scorer.config), "identity": scorer.identity}
    specs = list(map(dataclasses.asdict, watermark.config.watermark)) if watermark else []
    record = policy.to_record() | {"scorer": reference, "watermark": specs} | facts
    (folder / _USED_TEXTS).write_table(pa.table({"hash": pa.array(sorted(used), pa.string())}))
    (folder / _RECORD).write_json(record)
    (folder / _CARD).write_bytes(model_card(record).encode())


def copy_checkpoint(source: Location, folder: Location) -> None:
    for file in source.files(recursive=False):
        if file.name not in (MANIFEST, _RECORD, _USED_TEXTS, _CARD):
            (folder / file.name).write_bytes(file.read_bytes())


def read_record(folder: Location) -> dict[str, Any] | None:
    """None for a checkpoint that rayrag did not train or calibrate."""
    manifest = read_manifest(folder, DETECTOR)
    if manifest and not manifest["finished"]:
        raise UserError(f"{folder} is an unfinished detector: run the command that makes it again")
    return dict((folder / _RECORD).read_json()) if manifest else None


def read_used_texts(folder: Location) -> frozenset[str]:
    return frozenset((folder / _USED_TEXTS).read_table()["hash"].to_pylist())
