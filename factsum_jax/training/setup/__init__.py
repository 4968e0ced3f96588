"""Private. A run's settings are checked and completed here, before its first step."""
