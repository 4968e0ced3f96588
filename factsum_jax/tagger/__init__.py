"""The entity tagger: a team's own types and language, from a small labelled set."""
