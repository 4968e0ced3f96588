"""Private. Each file format has a reader here, which yields each row's number and fields."""
