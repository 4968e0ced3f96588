"""Private. A run as it is stored, which training writes and decoding reads."""
