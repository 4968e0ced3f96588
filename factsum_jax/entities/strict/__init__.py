"""Private. The `strict` matcher lives here: `rules.py` tries the rules that the others hold."""
