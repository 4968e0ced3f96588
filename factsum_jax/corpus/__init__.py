"""Private. Users' files are read here, as rows and then as examples."""
