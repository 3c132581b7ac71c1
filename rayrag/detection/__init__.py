"""Detectors, their calibration and the filter policy."""
