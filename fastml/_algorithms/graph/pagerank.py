"""PageRank, to a certified error."""

import math
from collections.abc import Callable

import numpy as np

from fastml._algorithms.graph.adjacency import Graph
from fastml._algorithms.graph.blocks import in_turn, over_rows
from fastml._kernels.common.csr import Csr
from fastml._kernels.graph.pagerank import balance, push, sum_rows

_MOST_SWEEPS = 10_000


def stationary_ranks(
    graph: Graph, damping: float, restart: np.ndarray, tol: float
) -> tuple[np.ndarray, float]:
    """Return the ranks and a bound on their L1 error. `restart` sums to one.

    The ranks are proportional to any x for which x - damping * P'x is a multiple of `restart`,
    where P is the walk, with empty rows for dangling vertices. The multiple is chosen anew after
    each sweep, which removes the slowest part of the error.
    """
    edges, sums = _with_row_sums(graph.edges)
    n, n_edges = len(sums), len(edges.indices)
    shares = np.divide(damping, sums, out=np.zeros(n), where=sums > 0)
    state = np.stack([np.zeros(n), restart])
    ranks, residuals = state

    def sweep(relaxation: float) -> float:
        for rows in in_turn(n, n_edges):
            push(edges, shares, relaxation, ranks, residuals, *rows)
        return balance(ranks, residuals, restart) / (1 - damping)

    error, has_tried = sweep(1.0), False
    for _ in range(_MOST_SWEEPS):
        if error <= tol:
            break
        before, error = error, sweep(1.0)  # a plain sweep always shrinks the error by `damping`
        if not has_tried and error > 0.5 * damping * before:
            has_tried, error = True, _over_relax(sweep, state, error, damping, tol)
    ranks = np.maximum(ranks / ranks.sum(), 0)
    return ranks / ranks.sum(), error


def _over_relax(
    sweep: Callable[[float], float], state: np.ndarray, error: float, damping: float, tol: float
) -> float:
    """Sweep with the relaxation that is best for a symmetric graph, while it beats plain sweeps.

    On a directed graph it may diverge, and then the state is put back. Returns the new error.
    """
    relaxation = 2 / (1 + math.sqrt(1 - damping**2))
    saved, latest, allowed = state.copy(), error, error / (1 - damping)
    for _ in range(_MOST_SWEEPS):
        if not tol < latest <= allowed:
            break
        latest, allowed = sweep(relaxation), allowed * damping**3
    if latest < error:
        return latest
    state[:] = saved
    return error


def _with_row_sums(edges: Csr) -> tuple[Csr, np.ndarray]:
    """Return the edges and their sums by row, rescaled if those would overflow or be too small."""
    sums = np.empty(len(edges.indptr) - 1)
    over_rows(edges.indptr, 0.1, sum_rows, edges, sums)
    scales = np.where(sums > 1e250, 1e-100, np.where((sums > 0) & (sums < 1e-250), 1e100, 1))
    if (scales == 1).all():
        return edges, sums
    return _with_row_sums(edges._replace(data=edges.data * scales.repeat(np.diff(edges.indptr))))
