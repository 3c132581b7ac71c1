"""A verdict for every document of a corpus, on Ray Data."""
