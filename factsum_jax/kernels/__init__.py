"""Private. All that depends on hardware lives here: matmul and attention behind one backend."""
