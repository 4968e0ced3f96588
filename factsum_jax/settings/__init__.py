"""Private. The config: its keys, and how presets and overrides are read."""
