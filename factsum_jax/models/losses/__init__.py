"""Private. These are the terms that training may add to the token loss."""
