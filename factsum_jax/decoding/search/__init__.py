"""Private. The next tokens are chosen here, from logits. None of it knows a model or a device."""
