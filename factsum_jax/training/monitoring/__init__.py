"""Private. A run is measured here as it goes: its validation scores, and its speed."""
