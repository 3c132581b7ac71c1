"""The filter inside other frameworks."""
