"""A detector in use: the Python API, on which the scan and the server stand too."""
