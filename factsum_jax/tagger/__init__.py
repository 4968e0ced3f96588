"""Private. The entity tagger learns custom types and languages from a small labelled set."""
