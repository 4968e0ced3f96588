"""Private. Beam search, its rules, continuous batching and the guard live here."""
