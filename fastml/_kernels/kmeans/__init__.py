"""Kernels of k-means, its seeding and k-medoids."""
