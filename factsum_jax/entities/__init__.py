"""Private. Entities are found and matched here, for the metrics, the filter and the BIO labels."""
