"""Private. Errors, progress bars and Ctrl-C, which pass between a job and its user, live here."""
