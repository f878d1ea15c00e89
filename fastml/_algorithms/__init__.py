"""Drivers: plain Python that starts, iterates and stops kernels, on checked input."""
