"""Private.

`factsum sweep` lives here: it makes runs that differ in a few settings, and compares.
"""
