"""Synthesis of training data, and detector training."""
