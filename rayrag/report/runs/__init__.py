"""The report of one run, of its seeds, or of several runs side by side."""
