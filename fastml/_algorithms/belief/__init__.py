"""Inference in belief networks."""
