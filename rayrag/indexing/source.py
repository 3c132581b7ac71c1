"""The `corpus` setting, checked and identified before any long work."""

from collections.abc import Sequence
from dataclasses import dataclass

from rayrag.config.loading import flatten
from rayrag.config.schema import IndexConfig
from rayrag.corpus.chunking import cut
from rayrag.corpus.documents import CORPUS_FORMATS, read_documents
from rayrag.corpus.downloads import download
from rayrag.corpus.files import find_files
from rayrag.errors import UserError
from rayrag.hashing import fingerprint
from rayrag.retrieval.index import index_manifest
from rayrag.storage.location import Location
from rayrag.storage.manifest import MANIFEST, Identity, refuse_changes


@dataclass(frozen=True)
class CorpusSource:
    identity: Identity
    files: Sequence[Location] = ()
    index: Location | None = None
    """A finished index, given in place of files."""


def find_corpus(sources: Sequence[str], config: IndexConfig) -> CorpusSource:
    if not sources:
        raise UserError("corpus is not set: give corpus=FILE, or an index")
    settings = flatten("index", config)
    indexes = [folder for folder in map(download, sources) if (folder / MANIFEST).is_file()]
    if indexes:
        if len(sources) > 1:
            raise UserError(f"corpus: {indexes[0]} is a rayrag folder, and cannot be combined with other sources")
        identity = index_manifest(indexes[0])["identity"]
        stated = {key: value for key, value in settings.items() if value != flatten("index", IndexConfig())[key]}
        refuse_changes(identity, identity | stated, f"index in {indexes[0]}")
        return CorpusSource(identity, index=indexes[0])
    files = find_files(sources, CORPUS_FORMATS)
    if not any(cut(document, config) for document in read_documents(files)):
        raise UserError(f"the corpus is empty: no text in {', '.join(sources)}")
    return CorpusSource({"corpus": fingerprint([file.content_hash() for file in files]), **settings}, files)
