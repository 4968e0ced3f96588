"""Private. The loss, the optimiser, the train step and the loop that runs it live here."""
