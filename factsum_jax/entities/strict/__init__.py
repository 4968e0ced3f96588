"""Holds the `strict` matcher. Start at `words.py` for the terms, and `rules.py` for the order."""
