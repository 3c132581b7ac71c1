"""The Ray session, its actors and their placement."""
