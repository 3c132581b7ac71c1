"""The `corpus` setting, checked and identified before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.loading import flatten
from rayrag.config.schema import Config
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import find_corpus_files, read_documents
from rayrag.corpus.files import TextFile
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.index import given_index, index_manifest
from rayrag.storage.location import Location
from rayrag.storage.manifest import Identity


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
    if index := given_index(sources, config.where):
        identity = index_manifest(index)["identity"]
        stated = {f"index.{key}": settings[f"index.{key}"] for key in config.stated_index}
        for key in (key for key in stated if stated[key] != identity[key]):
            raise UserError(f"{index} was built with {key}={identity[key]}, not {stated[key]}")
        return CorpusSource(identity, index=index)
    files = find_corpus_files(sources, config.columns)
    if not any(cut(document, config.index) for document in read_documents(files, config.where)):
        raise UserError(
            f"the corpus is empty: no text in {', '.join(sources)}{f' where {config.where}' if config.where else ''}"
        )
    contents = [[file.content_hash(), file.id if isinstance(file, TextFile) else ""] for file in files]
    settings |= flatten("columns", config.columns.of_documents)
    return CorpusSource({"corpus": fingerprint(contents), "where": config.where, **settings}, files)
