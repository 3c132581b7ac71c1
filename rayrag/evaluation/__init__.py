"""Calibrating and evaluating a detector on given texts."""
