"""Drops sentences from a summary, and leaves it well-formed prose, Markdown or JSON."""
