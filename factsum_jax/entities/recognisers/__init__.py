"""Finds the entities of a text, with spaCy, rules or a user's function."""
