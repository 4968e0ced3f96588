"""Private. The entity metrics, ROUGE, intervals and reports live here. None of it imports JAX."""
