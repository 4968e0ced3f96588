"""Benchmarks of scoring: its speed, and its agreement with people."""
