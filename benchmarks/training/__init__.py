"""Benchmarks of training's speed and memory."""
