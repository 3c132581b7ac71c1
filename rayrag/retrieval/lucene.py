"""A Lucene index, searched with the classes that pyserini ships. It is only ever opened for reading."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rayrag.config.schema import IndexConfig, RetrieverConfig
from rayrag.corpus.documents import title_and_text
from rayrag.corpus.records import Passage
from rayrag.errors import StageError, UserError, first_line
from rayrag.extras import require_extra
from rayrag.hashing import fingerprint
from rayrag.retrieval.protocols import Hit
from rayrag.storage.location import Location

_FIELD = "contents"
_CHECKED_DOCUMENTS = 20


def commit_points(folder: Location) -> list[Location]:
    files = folder.files(recursive=False) if folder.is_folder() else []
    return [file for file in files if re.fullmatch(r"segments_\w+", file.name)]


def lucene_identity(source: str | None) -> str:
    """The name of a prebuilt index, or the hash of a folder's commit."""
    if not source:
        raise UserError("retriever.lucene is not set: give a Lucene index's folder, or the name of a prebuilt one")
    require_extra("the pyserini retriever", "pyserini", "pyserini")
    if commits := commit_points(Location.of(source)):
        return fingerprint([file.content_hash() for file in commits])
    if "/" in source or Location.of(source).is_folder():
        raise UserError(f"{source} is not the folder of a Lucene index")
    java("index.Term")  # the import below starts Java, and would not say what is missing
    try:
        from pyserini.prebuilt_index_info import TF_INDEX_INFO  # which downloads the list

        is_prebuilt = source in TF_INDEX_INFO
    except OSError as error:
        raise StageError(f"cannot look up {source} among pyserini's prebuilt indexes: {first_line(error)}") from None
    if not is_prebuilt:
        raise UserError(f"{source} is neither a Lucene index nor the name of one of pyserini's, such as wikipedia-dpr")
    return source


def lucene_folder(source: str | None) -> str:
    """On this node, downloaded if need be."""
    if (identity := lucene_identity(source)) != source:
        return str(Location.of(source or "").on_disk(identity))
    from pyserini.util import download_prebuilt_index

    try:
        return str(download_prebuilt_index(source, verbose=False))
    except (ValueError, OSError, AssertionError) as error:
        raise StageError(f"cannot download the prebuilt index {source}: {first_line(error)}") from None


def java(name: str) -> Any:
    """A class of Lucene's, or any other by its full name."""
    try:
        from pyserini.pyclass import autoclass

        return autoclass(name if name.startswith(("java.", "io.")) else f"org.apache.lucene.{name}")
    except Exception as error:
        raise UserError(f"pyserini needs Java 21: set JAVA_HOME to its folder ({first_line(error):.160})") from None


def searcher_over(reader: Any, similarity: Any) -> Any:
    # Without the signature, pyjnius may pick the constructor that takes a context.
    searcher = java("search.IndexSearcher")(reader, signature="(Lorg/apache/lucene/index/IndexReader;)V")
    searcher.setSimilarity(similarity)
    return searcher


class _Delta(NamedTuple):
    reader: Any
    passages: Sequence[Passage]


class Lucene:
    def __init__(self, config: RetrieverConfig, analysis: IndexConfig, needs_text: bool = True) -> None:
        folder = lucene_folder(config.lucene)  # first: `java` would blame a missing pyserini on Java
        path = java("java.nio.file.Paths").get(folder)
        self._base = java("index.DirectoryReader").open(java("store.FSDirectory").open(path))
        self._stored = self._base.storedFields()
        self._similarity = java("search.similarities.BM25Similarity")(config.k1, config.b)
        stemmer = "porter" if analysis.stemming else "none"
        english = java("io.anserini.analysis.DefaultEnglishAnalyzer")
        self._analyzer = english.fromArguments(stemmer, not analysis.stopwords, None)
        self._queries = java("io.anserini.search.query.BagOfWordsQueryGenerator")()
        self._needs_text = needs_text
        self._check(config.lucene, analysis)

    def delta(self, passages: Sequence[Passage]) -> _Delta:
        directory = java("store.ByteBuffersDirectory")()
        settings = java("index.IndexWriterConfig")(self._analyzer)
        settings.setSimilarity(self._similarity)
        settings.setMergePolicy(java("index.NoMergePolicy").INSTANCE)  # so that a document's number is its position
        writer = java("index.IndexWriter")(directory, settings)
        for passage in passages:
            document = java("document.Document")()
            document.add(java("document.TextField")(_FIELD, passage.contents, java("document.Field$Store").NO))
            writer.addDocument(document)
        writer.close()
        return _Delta(java("index.DirectoryReader").open(directory), passages)

    def search(self, queries: Sequence[str], k: int, deltas: Sequence[_Delta] = ()) -> list[list[Hit]]:
        """One reader over the base and the deltas gives them the same statistics."""
        reader = java("index.MultiReader")([self._base, *(delta.reader for delta in deltas)], False)
        searcher = searcher_over(reader, self._similarity)
        rankings = [self._top(searcher, self._queries.buildQuery(_FIELD, self._analyzer, text), k) for text in queries]
        reader.close()
        added = (passage for delta in deltas for passage in delta.passages)
        passages = dict(enumerate(added, self._base.maxDoc()))
        for number in sorted({number for ranking in rankings for number, _ in ranking} - set(passages)):
            identifier, contents = self._document(number, self._needs_text)
            title, text = title_and_text(contents or "")
            passages[number] = Passage(identifier, " ".join(text.split()), title, identifier)
        return [[Hit(passages[number], score) for number, score in ranking] for ranking in rankings]

    @staticmethod
    def _top(searcher: Any, query: Any, k: int) -> list[tuple[int, float]]:
        """With all that tie with the k-th, as ties go by id and Lucene's by position."""
        depth = k + 10
        while True:
            hits = [(hit.doc, hit.score) for hit in searcher.search(query, depth).scoreDocs]
            if len(hits) < depth or hits[-1][1] < hits[k - 1][1]:
                return [hit for hit in hits if hit[1] >= hits[:k][-1][1]]
            depth *= 4

    def _document(self, number: int, with_text: bool) -> tuple[str, str | None]:
        document = self._stored.document(number)
        if not with_text:
            return document.get("id"), None
        contents, raw = document.get(_FIELD), document.get("raw")
        if contents is None and raw and raw.lstrip().startswith("{"):
            fields = json.loads(raw)
            contents = fields.get(_FIELD) or "\n".join(fields[key] for key in ("title", "text") if fields.get(key))
        return document.get("id"), raw if contents is None else contents

    def _check(self, source: str | None, analysis: IndexConfig) -> None:
        """Lucene does not record its analyser, but the right one finds a stored text's terms in the index."""

        def frequency(term: str) -> int:
            return int(self._base.docFreq(java("index.Term")(_FIELD, term)))

        texts = [self._document(n, True)[1] for n in range(min(_CHECKED_DOCUMENTS, self._base.maxDoc()))]
        if self._needs_text and None in texts:
            raise UserError(f"{source} stores no text. Use an index that was built with --storeRaw or --storeContents")
        analyse = java("io.anserini.analysis.AnalyzerUtils").analyze
        terms = {term for text in texts if text for term in analyse(self._analyzer, text)}
        # A stop word may be there all the same, as the stem of "Andes" is "and".
        has_stop_words = frequency("the") > self._base.maxDoc() / 10
        uses_the = sum(" the " in (text or "") for text in texts) > len(texts) / 2
        has_other_stop_list = has_stop_words if analysis.stopwords else uses_the and not has_stop_words
        if has_other_stop_list or not all(map(frequency, terms)):
            stated = f"index.stemming={analysis.stemming} and index.stopwords={analysis.stopwords}".lower()
            raise UserError(f"{source} was not built with {stated}. Set them as it was built; pyserini has both true")
