"""Kernels that scale rows to unit length."""
