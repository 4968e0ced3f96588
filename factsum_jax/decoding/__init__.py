"""Private. Beam search, its rules, the guard against invented names, and generating files."""
