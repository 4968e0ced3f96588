"""Strips markup from a text, giving its *reading*: plain text with offsets into the original."""
