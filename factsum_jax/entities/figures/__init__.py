"""Reads and matches figures: amounts, ordinals, scores, dates and times."""
