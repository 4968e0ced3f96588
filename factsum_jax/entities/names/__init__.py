"""Lists an English summary's names for `strict`: every capitalised word, unless a reason frees it.

`layout` says why a word has its capital, `reasons` which words go, and `spans` joins the rest.
"""
