"""Cuts and rankings of weighted graphs, given as sparse or dense adjacency matrices."""

from fastml.graph._cuts import fiedler_vector, spectral_bisection, sweep_cut
from fastml.graph._pagerank import pagerank

__all__ = ["fiedler_vector", "pagerank", "spectral_bisection", "sweep_cut"]
