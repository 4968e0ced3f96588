"""Implements the `strict` matcher. Read `words.py` (terminology) and then `rules.py`."""
