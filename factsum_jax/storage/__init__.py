"""Private. Paths, atomic files, locks and caches live here."""
