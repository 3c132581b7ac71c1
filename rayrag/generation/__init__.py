"""The four modes, clean-up and generator back ends."""
