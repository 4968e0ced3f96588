"""Repairs a summary: shortens an unsupported name, or takes out the phrase that holds it."""
