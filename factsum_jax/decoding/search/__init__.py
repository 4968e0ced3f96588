"""Private. Chooses the next tokens from logits, for any model and on any device."""
