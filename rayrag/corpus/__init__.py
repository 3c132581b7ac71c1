"""Readers, chunking, the passage store and question sets."""
