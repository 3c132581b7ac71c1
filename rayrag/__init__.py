"""Measure and stop LLM-written text taking over a RAG system."""

__version__ = "0.1.0"
