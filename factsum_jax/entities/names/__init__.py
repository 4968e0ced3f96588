"""Private. A stock recogniser's names are corrected here, for the `strict` matcher."""
