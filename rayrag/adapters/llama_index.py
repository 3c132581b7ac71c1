"""The filter as a LlamaIndex node postprocessor."""

from typing import Any

from rayrag.adapters.tagging import kept_with_tags
from rayrag.detection.sifting import SCORE_KEY, VERDICT_KEY
from rayrag.extras import require_extra
from rayrag.filtering.api import Filter, Source

require_extra("rayrag.adapters.llama_index", "llama_index", "llama-index")

from llama_index.core.postprocessor.types import BaseNodePostprocessor  # noqa: E402
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle  # noqa: E402


class RayragPostprocessor(BaseNodePostprocessor):
    """Takes what `rayrag.Filter` takes. The nodes that it returns are copies, whose verdicts stay out of prompts."""

    _filter: Filter

    def __init__(self, detector: Source, **settings: Any) -> None:
        super().__init__()
        self._filter = Filter(detector, **settings)

    @classmethod
    def class_name(cls) -> str:
        return "RayragPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        documents = [(hit.node.get_content(MetadataMode.NONE), hit.node.metadata) for hit in nodes]
        kept = []
        for at, metadata in kept_with_tags(self._filter, query_bundle.query_str if query_bundle else None, documents):
            node = nodes[at].node
            hidden = {
                keys: list(dict.fromkeys([*getattr(node, keys), VERDICT_KEY, SCORE_KEY]))
                for keys in ("excluded_llm_metadata_keys", "excluded_embed_metadata_keys")
            }
            kept.append(
                NodeWithScore(node=node.model_copy(update={"metadata": metadata, **hidden}), score=nodes[at].score)
            )
        return kept
