"""Labelled text, from the files that corpora and annotation tools come in."""
