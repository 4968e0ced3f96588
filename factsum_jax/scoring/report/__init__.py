"""Private. `--report` is made here, as one page that needs no network."""
