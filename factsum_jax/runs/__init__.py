"""Private. A run's stored files, which training writes and decoding reads."""
