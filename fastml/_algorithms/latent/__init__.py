"""Drivers of the matrix factorisations."""
