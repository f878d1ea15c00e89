"""Cython extensions. They import nothing from fastml."""
