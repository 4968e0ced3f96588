"""Private. A run's validation, speed, profile and logging live here."""
