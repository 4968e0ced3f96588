"""What a run will need, worked out before any device is rented."""
