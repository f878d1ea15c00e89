"""Densities that are weighted sums of Gaussians."""

from fastml.mixture._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
