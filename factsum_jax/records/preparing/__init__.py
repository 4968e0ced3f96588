"""Private. A corpus becomes records here, for `prepare`, or a filtered file, for `filter`."""
