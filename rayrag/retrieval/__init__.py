"""BM25 and rerankers."""
