"""Numba kernels, a folder for each family. They compute on arrays and decide nothing."""
