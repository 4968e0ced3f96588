"""Private. Runs a model on a batch of articles, and refills the batch as they finish."""
