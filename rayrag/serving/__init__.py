"""The filter as an HTTP service, on Ray Serve."""
