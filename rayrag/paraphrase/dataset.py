"""A paraphrase data set on disk: one that rayrag built, or the published HLPC files."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from rayrag.config.schema import WatermarkConfig
from rayrag.corpus.downloads import download
from rayrag.corpus.files import TABLE_FORMATS, find_files
from rayrag.corpus.rows import Batch
from rayrag.corpus.rows import Row as TableRow
from rayrag.corpus.selection import Selection
from rayrag.corpus.tables import read_rows
from rayrag.detection.policy import HUMAN, LLM
from rayrag.errors import UserError
from rayrag.paraphrase.form import Text
from rayrag.storage.location import Location
from rayrag.storage.manifest import read_manifest
from rayrag.watermark.spec import read_spec

PARAPHRASES = "paraphrases"
HDOC, HPP, DOC, SUMMARY, PP = "hdoc", "hpp", "doc", "summary", "pp"
CELL = ["watermarked", "source", "generator", "paraphraser"]
_TEXTS = "texts.parquet"
_PUBLISHED_NAME = re.compile(r"(non[-_ ]?)?watermarked(?:[-_ ]|%20)+([a-z0-9]+)[-_ ]([a-z0-9]+)", re.IGNORECASE)
_PUBLISHED_HUMAN = ("originalsentence1", "originalsentence2")


class Row(NamedTuple):
    source: str
    item: int
    kind: str
    text: str
    generator: str = ""
    watermarked: bool = False
    paraphraser: str = ""
    round: int = 0
    prompt_words: int = 0
    similarity: float | None = None
    unchanged: bool | None = None


class Lineage(NamedTuple):
    """One human pair, and what one generator and one paraphraser made of it."""

    watermarked: bool
    source: str
    generator: str
    paraphraser: str
    item: int
    hdoc: Text
    hpp: Text
    llm: tuple[Text, ...]
    """The document, then each round's paraphrase."""


class Dataset(NamedTuple):
    lineages: list[Lineage]
    watermarks: dict[str, WatermarkConfig] | None
    """By generator. None for the published files."""


def write_dataset(folder: Location, rows: Sequence[Row]) -> None:
    texts = pd.DataFrame(rows).astype({"similarity": float, "unchanged": "boolean"})
    texts["label"] = texts.kind.map(lambda kind: HUMAN if kind in (HDOC, HPP) else LLM)
    texts["words"] = texts.text.map(lambda text: len(text.split()))
    texts["document"] = texts.source + " " + texts["item"].astype(str)
    (folder / _TEXTS).write_table(pa.Table.from_pandas(texts, preserve_index=False))
    groups = texts.groupby(["source", "kind", "watermarked", "generator", "paraphraser", "round"], sort=False)
    means = groups[["words", "similarity", "unchanged"]].mean().assign(n=groups.size())
    (folder / "quality.csv").write_csv(means.reset_index())


def read_dataset(sources: Sequence[str], where: str | None) -> Dataset:
    folder = download(sources[0])
    if manifest := read_manifest(folder, PARAPHRASES):
        if not manifest["finished"]:
            raise UserError(f"{folder} is unfinished: run its `rayrag paraphrase build` command again")
        if sources[1:]:
            raise UserError(f"{folder} is a whole data set: give it alone")
        specs = {file.name.removesuffix(".yaml"): read_spec(file) for file in (folder / "watermarks").files()}
        dataset = Dataset(list(_built(folder)), specs)
    else:
        dataset = Dataset(_published(find_files(sources, TABLE_FORMATS)), None)
    lineages = _selected(dataset.lineages, where, folder) if where and dataset.lineages else dataset.lineages
    if not lineages:
        raise UserError(f"no text in {', '.join(sources)}{f' where {where}' if where else ''}")
    return dataset._replace(lineages=lineages)


def _built(folder: Location) -> Iterator[Lineage]:
    rows = [Row(**row) for row in (folder / _TEXTS).read_table(list(Row._fields)).to_pylist()]
    texts = {(r.source, r.item, r.kind, r.generator, r.watermarked): Text(r.text, r.prompt_words) for r in rows}
    rounds = defaultdict(list)
    for row in sorted((row for row in rows if row.kind == PP), key=lambda row: row.round):
        rounds[row.watermarked, row.source, row.generator, row.paraphraser, row.item].append(Text(row.text))
    for key, paraphrases in rounds.items():
        watermarked, source, generator, _, item = key
        hdoc, hpp = (texts[source, item, kind, "", False] for kind in (HDOC, HPP))
        yield Lineage(*key, hdoc, hpp, (texts[source, item, DOC, generator, watermarked], *paraphrases))


def _published(files: Sequence[Location]) -> list[Lineage]:
    """The texts stay as they are: the no-break space that ends many of DIPPER's moves a detector's score."""
    lineages: list[Lineage] = []
    named: dict[tuple[bool, str, str], Location] = {}
    for file in files:
        if not (name := _PUBLISHED_NAME.match(file.name)):
            raise UserError(
                f"{file}: HLPC's files are named like 'non-watermarked MRPC_DIPPER.csv', and this one is not"
            )
        watermarked, source, paraphraser = key = not name[1], name[2].lower(), name[3].lower()
        if named.setdefault(key, file) != file:
            raise UserError(f"{named[key]} and {file} are the same part of HLPC: keep one")
        for item, row in enumerate(read_rows(file, _PUBLISHED_HUMAN), 1):
            for column in _PUBLISHED_HUMAN:
                row.require([column])
            hdoc, hpp = (Text(str(row.get([column]) or "")) for column in _PUBLISHED_HUMAN)
            if not (
                generators := [
                    c.removesuffix("_text")
                    for c in row.cells
                    if f"{c[:-5]}_p_text_1" in row.cells and c.endswith("_text")
                ]
            ):
                raise row.error("no columns of generated and paraphrased text, such as gpt_text and gpt_p_text_1")
            for generator in generators:
                rounds = itertools.takewhile(
                    row.cells.__contains__, (f"{generator}_p_text_{n}" for n in itertools.count(1))
                )
                llm = tuple(Text(str(row.get([column]) or "")) for column in (f"{generator}_text", *rounds))
                lineages.append(Lineage(watermarked, source, generator, paraphraser, item, hdoc, hpp, llm))
    return lineages


def _selected(lineages: list[Lineage], where: str, folder: Location) -> list[Lineage]:
    columns = {name: [str(getattr(lineage, name)) for lineage in lineages] for name in CELL}
    batch = Batch(
        len(lineages), columns.get, lambda at: TableRow(folder, "its texts", {n: c[at] for n, c in columns.items()})
    )
    return list(itertools.compress(lineages, Selection(where).chosen(batch)))
