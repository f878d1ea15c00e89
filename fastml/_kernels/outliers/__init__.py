"""Kernels of the outlier detectors."""
