"""Drivers of the low-dimensional maps."""
