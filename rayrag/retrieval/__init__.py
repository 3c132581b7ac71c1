"""Retrievers, their indexes, and rerankers."""
