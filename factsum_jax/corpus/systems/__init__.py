"""Private. The files of several systems' summaries are read and joined here, for `score`."""
