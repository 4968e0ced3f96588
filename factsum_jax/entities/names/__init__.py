"""Finds an English summary's names: the capitalised words that no rule shows to be ordinary.

`layout` classifies each capital, `reasons` rules words out, and `spans` joins the rest into names.
"""
