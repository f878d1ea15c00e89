"""Kernels of the low-dimensional maps."""
