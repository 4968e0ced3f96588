"""Turns a source or a summary into plain text, its *reading*, with offsets back to the original.

Each step removes or replaces only markup that it knows, so no word is lost.
"""
