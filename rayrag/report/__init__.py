"""Stored results, shown to people."""
