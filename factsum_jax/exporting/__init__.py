"""Private. Writing a run as a Hugging Face folder, with its card."""
