"""The commands. Heavy imports happen inside them."""
