"""Kernels on weighted graphs."""
