"""Private. The command line parses arguments and prints results here, and does nothing else."""
