"""Kernels of the probabilistic models."""
