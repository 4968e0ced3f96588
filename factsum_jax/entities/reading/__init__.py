"""Reads a source or a summary as a person would see it, and keeps the offsets of what was given.

Each step deletes or replaces marks that it knows. Whatever no step knows stays in the text.
"""
