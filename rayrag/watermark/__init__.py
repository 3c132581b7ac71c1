"""Kirchenbauer's watermark: one spec for generating and detecting."""
