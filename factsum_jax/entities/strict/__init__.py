"""Private.

The `strict` matcher lives here. `rules.py` tries the rules that the other files hold.
"""
