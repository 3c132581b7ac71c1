"""The retrieve, filter, answer and write loop."""
