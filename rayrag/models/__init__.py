"""Finding, loading and batching models."""
