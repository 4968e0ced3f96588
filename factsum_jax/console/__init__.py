"""Private. Error messages, progress bars and Ctrl-C handling live here."""
