"""Baselines, and the detectors that need neither a network nor a language model."""
