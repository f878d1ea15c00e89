"""Kernels of the neighbour scans. The k-d tree is in `fastml._ext`."""
