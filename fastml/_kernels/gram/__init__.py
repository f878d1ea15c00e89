"""Kernel functions between rows: as a matrix, or multiplied by coefficients at once."""
