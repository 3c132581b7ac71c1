"""An embedding model, run by sentence-transformers."""

from collections.abc import Sequence

import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from rayrag.config.schema import RetrieverConfig
from rayrag.errors import UserError
from rayrag.models.loading import torch_dtype
from rayrag.models.pickles import weights_folder
from rayrag.storage.arrays import Array

_BATCH_SIZES = {"cpu": 16, "cuda": 256}


class SentenceEncoder:
    def __init__(self, config: RetrieverConfig) -> None:
        transformers.logging.disable_progress_bar()
        folder = str(weights_folder(config, with_modules=not config.pooling))
        device = "cuda" if torch.cuda.is_available() else "cpu"
        loading = {"model_kwargs": {"dtype": torch_dtype(config.dtype)}}
        if config.pooling:
            body = Transformer(folder, **loading)
            body.modality_config.pop("message", None)  # or a tokenizer's chat template would be applied
            modules = [body, Pooling(body.get_embedding_dimension(), config.pooling)]
            self._model = SentenceTransformer(modules=modules, device=device, local_files_only=True)
        else:
            self._model = SentenceTransformer(folder, device=device, local_files_only=True, **loading)
        if config.max_tokens:
            self._model.max_seq_length = min(config.max_tokens, self._longest())
        similarity = self._model.similarity_fn_name
        if config.normalize is None and similarity not in ("cosine", "dot"):
            raise UserError(f"retriever: {config.model} ranks by {similarity} distance, and rayrag by dot product")
        self._normalize = similarity == "cosine" if config.normalize is None else config.normalize
        # The library's own choice stops at "document", which it sets to "" where the model has none.
        query, passage = (
            next(filter(None, map(self._model.prompts.get, (*names, self._model.default_prompt_name))), "")
            for names in (["query"], ["document", "passage", "corpus"])
        )
        self._query_prefix = query if config.query_prefix is None else config.query_prefix
        self._passage_prefix = passage if config.passage_prefix is None else config.passage_prefix
        self._batch_size = _BATCH_SIZES[device]

    def embed(self, texts: Sequence[str], are_queries: bool) -> Array:
        encode = self._model.encode_query if are_queries else self._model.encode_document
        prefix = self._query_prefix if are_queries else self._passage_prefix
        vectors = encode(
            list(texts), prompt=prefix, batch_size=self._batch_size, show_progress_bar=False, convert_to_tensor=True
        ).float()
        return (torch.nn.functional.normalize(vectors) if self._normalize else vectors).cpu().numpy()

    def _longest(self) -> int:
        """RoBERTa and its kin count two positions that cannot be used. T5 has no limit."""
        positions: int = getattr(self._model[0].config, "max_position_embeddings", 1 << 20)
        return positions - positions % 8
