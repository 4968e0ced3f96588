"""Private. Labelled text is read here, from the files of corpora and annotation tools."""
