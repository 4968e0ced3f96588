"""Private. A model is run here on a batch of articles, which is kept full as they finish."""
