"""Building an index on Ray Data, and searching it."""
