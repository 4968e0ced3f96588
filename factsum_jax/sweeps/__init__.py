"""Private. `factsum sweep`: runs that differ in a few settings, and how they compare."""
