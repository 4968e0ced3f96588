"""Private. Each kind of file has a reader here, which yields each row's place and its fields."""
