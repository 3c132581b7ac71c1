"""The `corpus` setting, checked and identified before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import find_corpus_files, read_documents
from rayrag.corpus.downloads import download
from rayrag.corpus.files import TextFile
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.index import index_manifest
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, Identity


@dataclass(frozen=True)
class CorpusSource:
    identity: Identity
    files: Sequence[Location] = ()
    index: Location | None = None
    """A finished index, given in place of files."""


def find_corpus(sources: Sequence[str], config: Config) -> CorpusSource:
    if not sources:
        raise UserError("corpus is not set: give corpus=FILE, or an index")
    settings = flatten("index", config.index)
    indexes = [folder for folder in map(download, sources) if (folder / MANIFEST).is_file()]
    if indexes:
        if len(sources) > 1:
            raise UserError(f"corpus: {indexes[0]} is a rayrag folder, and cannot be combined with other sources")
        if config.where:
            raise UserError("where= needs the files themselves: an index keeps no other columns")
        identity = index_manifest(indexes[0])["identity"]
        stated = {f"index.{key}": settings[f"index.{key}"] for key in config.stated_index}
        for key in (key for key in stated if stated[key] != identity[key]):
            raise UserError(f"{indexes[0]} was built with {key}={identity[key]}, not {stated[key]}")
        return CorpusSource(identity, index=indexes[0])
    files = find_corpus_files(sources, config.columns)
    if not any(cut(document, config.index) for document in read_documents(files, config.where)):
        raise UserError(
            f"the corpus is empty: no text in {', '.join(sources)}{f' where {config.where}' if config.where else ''}"
        )
    contents = [[file.content_hash(), file.id if isinstance(file, TextFile) else ""] for file in files]
    settings |= flatten("columns", config.columns.of_documents)
    return CorpusSource({"corpus": fingerprint(contents), "where": config.where, **settings}, files)
