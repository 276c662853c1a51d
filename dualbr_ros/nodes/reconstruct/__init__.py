"""The reconstruction node."""
