"""Benchmarks of generation and the guard."""
