"""Each file reads one kind of figure, or one part of a figure, from a text's tokens."""
