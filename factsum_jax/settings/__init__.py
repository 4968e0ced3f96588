"""Private. Settings are declared here, and read from presets, files and overrides."""
