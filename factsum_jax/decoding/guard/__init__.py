"""Private. The guard checks each summary, and has it written again if it invents something."""
