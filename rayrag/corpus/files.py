"""Input files: finding them, naming their format, and opening them through any compression."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa

from rayrag.corpus.downloads import download
from rayrag.errors import UserError, first_line
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST

TABLE_FORMATS = ("tsv", "csv", "jsonl", "ndjson", "json", "parquet", "arrow", "feather")
TEXT_FORMATS = ("txt", "md", "markdown")

MAX_CHARACTERS = 1 << 26
"""Of a line, a cell or a text file."""
_ABOUT_A_SAVED_DATASET = ("dataset_info.json", "dataset_dict.json", "state.json")
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)\b|(notice|sources)\.", re.IGNORECASE)
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": zstd.open,
}


@dataclass(frozen=True)
class TextFile(Location):
    """One document."""

    id: str
    """Its path within the folder that was given."""


@dataclass(frozen=True)
class MappedFile(Location):
    """A table whose columns the settings name."""

    roles: tuple[tuple[str, str], ...]
    """Pairs such as ("text", "Article body")."""


def format_of(file: Location) -> str | None:
    suffixes = [suffix for suffix in file.name.lower().split(".")[1:] if suffix not in _DECOMPRESSORS]
    if not suffixes:
        return None
    # Wikimedia names the parts of a dump like pages-articles1.xml-p1p41242.bz2.
    if suffixes[-1].partition("-")[0] == "xml":
        return "xml"
    return suffixes[-1] if suffixes[-1] in (*TABLE_FORMATS, *TEXT_FORMATS) else None


def is_compressed(file: Location) -> bool:
    return file.name.lower().rpartition(".")[2] in _DECOMPRESSORS


def find_files(
    sources: Sequence[str], formats: Sequence[str], roles: Mapping[str, str] | None = None, beir_part: str = "corpus"
) -> list[Location]:
    """`roles` names the tables' columns. Of BEIR's corpus, queries and judgements, only `beir_part` is taken."""
    files: list[Location] = []
    known = f"rayrag reads {', '.join(formats)}, plain or as {', '.join(_DECOMPRESSORS)}"
    for source in sources:
        location = download(source)
        if not location.is_file() and not location.is_folder():
            raise UserError(f"{source}: no such file")
        found = [location] if location.is_file() else _without_outputs(location.files())
        readable = _data_among([file for file in found if format_of(file) in formats], beir_part)
        if not readable:
            problem = "the name does not tell its format" if location.is_file() else "no input file in it"
            raise UserError(f"{source}: {problem}; {known}")
        has_tables = any(format_of(file) not in TEXT_FORMATS for file in readable)
        for file in readable:
            if format_of(file) not in TEXT_FORMATS:
                files.append(MappedFile(file.uri, tuple(roles.items())) if roles else file)
            elif not (has_tables and _ABOUT_THE_DATA.match(file.name)):
                inner = file.uri.removeprefix(location.uri)
                files.append(TextFile(file.uri, (location.name * (len(sources) > 1 or not inner) + inner).lstrip("/")))
    return list(dict.fromkeys(files))


def _data_among(files: list[Location], beir_part: str) -> list[Location]:
    def names(stem: str) -> list[Location]:
        return [file for file in files if file.name.lower().startswith(f"{stem}.jsonl")]

    if len(names("corpus")) == len(names("queries")) == 1:
        [other] = names("queries" if beir_part == "corpus" else "corpus")
        folder = other.uri.removesuffix(other.name)
        if names(beir_part)[0].uri == folder + names(beir_part)[0].name:
            return [file for file in files if file != other and not file.uri.startswith(f"{folder}qrels/")]
    is_saved = any(format_of(file) == "arrow" for file in files)
    return [file for file in files if not (is_saved and file.name in _ABOUT_A_SAVED_DATASET)]


def passed_over(sources: Sequence[str], found: Sequence[Location]) -> list[str]:
    """The files in the given folders that `find_files` left out."""
    read = {file.uri for file in found}
    folders = [folder for folder in map(download, sources) if folder.is_folder()]
    return [file.uri for folder in folders for file in _without_outputs(folder.files()) if file.uri not in read]


def _without_outputs(files: list[Location]) -> list[Location]:
    """A run or an index may lie inside the folder that it was made from."""
    manifests = (file for file in files if file.name == MANIFEST and b'"config_hash"' in file.read_bytes())
    outputs = tuple(file.uri.removesuffix(MANIFEST) for file in manifests)
    return [file for file in files if not file.uri.startswith(outputs)]


@contextmanager
def open_bytes(file: Location) -> Iterator[IO[bytes]]:
    decompress = _DECOMPRESSORS.get(file.name.lower().rpartition(".")[2], lambda raw: raw)
    try:
        with file.open() as raw:
            yield decompress(raw)
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, zlib.error, pa.ArrowInvalid) as error:
        raise UserError(f"{file} cannot be read: {first_line(error)}") from None


def bounded_lines(file: Location, text: IO[str], limit: int = MAX_CHARACTERS) -> Iterator[str]:
    """A small compressed file can hold a line that fills the memory."""
    for number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
        if len(line) > limit:
            raise UserError(f"{file}, line {number}: it is over the limit of {limit:,} characters")
        yield line
