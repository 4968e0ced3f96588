"""Benchmarks that time two versions of our own code, in turns."""
