"""Benchmarks of what the training methods do to summaries."""
