"""Cuts sentences out of a summary and keeps its form whole, be that prose, Markdown or JSON."""
