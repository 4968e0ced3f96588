"""Private. The entity tagger learns a team's own types and language from a small labelled set."""
