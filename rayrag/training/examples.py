"""Labelled texts, and their splits."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from scipy.cluster.hierarchy import DisjointSet

from rayrag.config.schema import Config
from rayrag.corpus.labelled import read_labelled
from rayrag.detection.policy import HUMAN, LLM
from rayrag.errors import UserError
from rayrag.hashing import random_stream
from rayrag.storage.location import Location
from rayrag.storage.manifest import read_manifest

DATA = "data"
EXAMPLES = "examples.parquet"
TRAIN, CALIBRATION, TEST = "train", "calibration", "test"
CALIBRATION_SHARE = 0.6  # of what is held out


class Example(NamedTuple):
    text: str
    label: str
    split: str
    question: str = ""
    role: str = ""
    """For human text: `paired` (the paper's example), `source` (of a rewrite), `retrieved` or `sampled`."""
    mode: str = ""
    passage_id: str = ""
    document: str = ""
    near_copy: bool = False
    pair: str = ""
    """Shared by a rewrite and its human source."""
    generator: str = ""
    temperature: float | None = None
    round: int | None = None

    @property
    def is_llm(self) -> bool:
        return self.label == LLM


def split_of(document: str, config: Config) -> str:
    draw = random_stream(config.seed, "split", document).random() / config.synthesis.held_out
    return CALIBRATION if draw < CALIBRATION_SHARE else TEST if draw < 1 else TRAIN


def write_examples(folder: Location, examples: Sequence[Example]) -> None:
    (folder / EXAMPLES).write_table(pa.Table.from_pylist([example._asdict() for example in examples]))


def read_examples(source: str, config: Config) -> list[Example]:
    """A folder from `rayrag synthesize`, or labelled texts."""
    folder = Location.of(source)
    if manifest := read_manifest(folder, DATA):
        if not manifest["finished"]:
            raise UserError(f"{folder} is unfinished: run its `rayrag synthesize` command again")
        return [Example(**row) for row in (folder / EXAMPLES).read_table().to_pylist()]
    return _with_splits(labelled_examples([source], config, config.where), config)


def labelled_examples(sources: Sequence[str], config: Config, where: str | None = None) -> list[Example]:
    """All of them to train on."""
    examples = (
        Example(
            " ".join(t.text.split()),
            LLM if t.is_llm else HUMAN,
            TRAIN,
            t.question,
            document=t.document,
            pair=t.document,
        )
        for t in (read_labelled(sources, config.columns, where) if sources else ())
    )
    return list(dict.fromkeys(examples))


def _with_splits(examples: list[Example], config: Config) -> list[Example]:
    """Rows that are linked by a document, a question or their text stay on one side of the held-out line."""
    names = [[name for name in (e.document, e.question, e.text) if name] for e in examples]
    groups = DisjointSet(name for linked in names for name in linked)
    for first, *others in names:
        for other in others:
            groups.merge(first, other)
    splits = {groups[min(group)]: split_of(min(group), config) for group in groups.subsets()}
    drawn = zip(examples, (splits[groups[linked[0]]] for linked in names), strict=True)
    return [e._replace(split=TEST if e.is_llm and split == CALIBRATION else split) for e, split in drawn]
