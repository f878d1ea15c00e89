"""Cuts and rankings of weighted graphs, given as sparse or dense adjacency matrices."""

from fastml.graph._cuts import fiedler_vector, spectral_bisection, sweep_cut

__all__ = ["fiedler_vector", "spectral_bisection", "sweep_cut"]
