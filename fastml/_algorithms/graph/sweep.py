"""The best prefix cut of an ordering of the vertices."""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.graph.adjacency import Graph
from fastml._algorithms.graph.blocks import in_turn
from fastml._kernels.graph.sweep import N_SLOTS, scan_cuts
from fastml._runtime.pool import run_tasks


class Cut(NamedTuple):
    """The best cut of a sweep.

    Attributes
    ----------
    side : ndarray of bool, shape (n,)
        True for the vertices before the cut: those with the lower values in the vector.
    weight : float
        The total weight of the edges that cross.
    score : float
        The criterion's value; lower is better.
    profile : ndarray of shape (n - 1,)
        Element k is the score of cutting off the first k + 1 vertices. It is infinite where one
        side has no mass.
    """

    side: np.ndarray
    weight: float
    score: float
    profile: np.ndarray


def best_prefix_cut(graph: Graph, vector: np.ndarray, masses: np.ndarray, criterion: str) -> Cut:
    """Sweep a graph of two or more vertices. Ties go to the lowest index."""
    n, n_edges = graph.n_vertices, len(graph.edges.indices)
    order = np.argsort(vector)
    ordered = vector[order]
    if (is_tied := ordered[1:] == ordered[:-1]).any():  # this is faster than a stable sort
        runs = np.concatenate([[0], np.cumsum(~is_tied)])
        order = np.sort(runs << 32 | order) & 0xFFFFFFFF
    rank = np.empty(n, np.int32)
    rank[order] = np.arange(n, dtype=np.int32)

    def scan(direction: int) -> np.ndarray:
        slots, cuts = np.zeros(N_SLOTS), np.empty(n - 1)
        for steps in in_turn(n - 1, n_edges):
            scan_cuts(graph.edges, order, rank, direction == 0, slots, cuts, *steps)
        return cuts

    cuts = np.add(*run_tasks(scan, 2, total_ns=2 * n_edges))
    masses = masses[order]
    inside, outside = masses[:-1].cumsum(), masses[:0:-1].cumsum()[::-1]
    lighter = np.minimum(inside, outside)
    with np.errstate(over="ignore"):
        profile = np.divide(cuts, lighter, out=np.full(n - 1, np.inf), where=lighter > 0)
        if criterion == "sparsity":
            profile /= np.maximum(inside, outside)
    best = int(profile.argmin())
    return Cut(rank <= best, float(cuts[best]), float(profile[best]), profile)
