"""Kernels for the blocks of Dask collections."""
