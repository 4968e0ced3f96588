"""Private. Text becomes a tagger's input here: rows of words, with their vectors and spelling."""
