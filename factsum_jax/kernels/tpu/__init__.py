"""Private. This attention kernel is for TPUs."""
