"""Locations, manifests and the work store."""
