"""Kernels of the methods that cluster by joining near rows: DBSCAN and linkage."""
