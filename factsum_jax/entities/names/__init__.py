"""Lists an English summary's names for `strict`: every capitalised word that no rule clears.

`layout` says why a word has its capital, `reasons` clears words, and `spans` joins the rest.
"""
