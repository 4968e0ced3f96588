"""Finds entities and matches them against a source. This package is private."""
