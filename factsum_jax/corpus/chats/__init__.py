"""Private. Chats and API logs are read here: what a model was given, and what it answered."""
