"""Private. A run's stored files are handled here. Training writes them, and decoding reads them."""
