"""Benchmarks of the tagger's speed and accuracy."""
