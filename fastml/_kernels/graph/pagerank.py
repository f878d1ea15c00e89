"""PageRank by pushing residuals along the edges."""

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def sum_rows(graph: Csr, sums: np.ndarray, start: int, stop: int) -> None:
    """Set the sums of some rows."""
    indptr, _, weights = graph
    for row in range(start, stop):
        total = 0.0
        for edge in range(indptr[row], indptr[row + 1]):
            total += weights[edge]
        sums[row] = total


@kernel(fastmath=REORDER)
def push(
    graph: Csr,
    shares: np.ndarray,
    relaxation: float,
    ranks: np.ndarray,
    residuals: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Move some vertices' residuals into their ranks, and pass `shares` of them along each edge.

    This is a sweep of successive over-relaxation that keeps the residuals up to date.
    """
    indptr, indices, weights = graph
    for vertex in range(start, stop):
        moved = relaxation * residuals[vertex]
        ranks[vertex] += moved
        residuals[vertex] -= moved
        share = moved * shares[vertex]
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            residuals[indices[edge]] += share * weights[edge]


@kernel(fastmath=REORDER)
def balance(ranks: np.ndarray, residuals: np.ndarray, restart: np.ndarray) -> float:
    """Take off the multiple of `restart` that makes the residuals sum to zero.

    Returns their L1 norm, relative to the sum of the ranks.
    """
    total = size = total_rank = 0.0
    for vertex in range(residuals.size):
        total += residuals[vertex]
        total_rank += ranks[vertex]
    for vertex in range(residuals.size):
        residuals[vertex] -= total * restart[vertex]
        size += abs(residuals[vertex])
    return size / abs(total_rank)
