"""Private. Each file defines one family of models: its sizes, its layers and its weights' names."""
