"""Private. `factsum sweep` trains runs that differ in a few settings, and compares them."""
