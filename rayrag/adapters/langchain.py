"""The filter as a LangChain document compressor."""

from collections.abc import Sequence
from typing import Any

from rayrag.adapters.tagging import kept_with_tags
from rayrag.extras import require_extra
from rayrag.filtering.api import Filter, Source

require_extra("rayrag.adapters.langchain", "langchain_core", "langchain")

from langchain_core.documents import BaseDocumentCompressor, Document  # noqa: E402


class RayragCompressor(BaseDocumentCompressor):
    """Takes what `rayrag.Filter` takes. The documents that it returns are copies, with their verdicts."""

    _filter: Filter

    def __init__(self, detector: Source, **settings: Any) -> None:
        super().__init__()
        self._filter = Filter(detector, **settings)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Any = None
    ) -> Sequence[Document]:
        kept = kept_with_tags(self._filter, query, [(d.page_content, d.metadata) for d in documents])
        return [documents[at].model_copy(update={"metadata": metadata}) for at, metadata in kept]
