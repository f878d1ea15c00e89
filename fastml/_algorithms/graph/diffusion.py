"""Spreading known labels over a graph, and weighing them for new rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.neighbors import build_index, nearest
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.graph.diffusion import CLASS_LANES, clamp_labels, gather_labels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks

_UNDERFLOW = 1e-307  # RBF values never fall below about this, however far the rows are
_FAR_NEIGHBOURS = 30


class Diffusion(NamedTuple):
    """Each row's class weights, which sum to one unless no label reached it."""

    distributions: np.ndarray
    n_iter: int
    converged: bool


@single_threaded_blas()
def diffuse(
    weights: Any, codes: np.ndarray, n_classes: int, alpha: float, max_iter: int, tol: float
) -> Diffusion:
    """Iterate until the labels change by less than `tol` in all. `weights` is overwritten.

    An `alpha` of one is label propagation (Zhu and Ghahramani, 2002), and a lesser one is label
    spreading (Zhou and others, 2004). Unknown classes have negative codes.
    """
    n, is_sparse = len(codes), sparse.issparse(weights)
    _prepare(weights, normalise=alpha < 1)
    labels = np.zeros((n, n_classes + -n_classes % CLASS_LANES))
    known = np.flatnonzero(codes >= 0)
    labels[known, codes[known]] = 1
    spare = np.zeros_like(labels)

    def step(start: int, stop: int) -> float:
        if is_sparse:
            gather_labels(csr_parts(weights), labels, spare, start, stop)
        else:
            np.matmul(weights[start:stop], labels, out=spare[start:stop])
        return clamp_labels(codes, alpha, labels, spare, start, stop)

    row_ns = (weights.nnz / n + 4 if is_sparse else n / 8) * labels.shape[1] / 16
    n_iter, change = 0, float(len(known))
    while n_iter < max_iter and change >= tol:
        change = sum(run_blocks(step, n, row_ns))
        labels, spare = spare, labels
        n_iter += 1
    return Diffusion(normalised(labels[:, :n_classes], 0), n_iter, change < tol)


def normalised(rows: np.ndarray, fill: float) -> np.ndarray:
    """Return the rows divided by their sums, and `fill` in rows of zeros."""
    sums = rows.sum(axis=1, keepdims=True)
    return np.divide(rows, sums, out=np.full(rows.shape, float(fill)), where=sums > 0)


def _prepare(weights: Any, normalise: bool) -> None:
    """Zero what has underflowed. To normalise is to drop loops and divide by roots of degrees."""
    n = weights.shape[0]
    if sparse.issparse(weights):
        if normalise:
            rows = np.arange(n).repeat(np.diff(weights.indptr))
            weights.data[rows == weights.indices] = 0
            scales = _inverse_roots(np.bincount(weights.indices, weights.data, n))
            weights.data *= scales[rows]
            weights.data *= scales[weights.indices]
        return

    def clear(start: int, stop: int) -> np.ndarray:
        block = weights[start:stop]
        block *= block > _UNDERFLOW
        return block.sum(axis=0)

    def scale(start: int, stop: int) -> None:
        weights[start:stop] *= scales[start:stop, None]
        weights[start:stop] *= scales

    if normalise:
        np.fill_diagonal(weights, 0)
    scales = _inverse_roots(np.sum(run_blocks(clear, n, n), axis=0))
    if normalise:
        run_blocks(scale, n, n)


def _inverse_roots(degrees: np.ndarray) -> np.ndarray:
    return np.where(degrees > 0, degrees, 1) ** -0.5


def rbf_votes(queries: Any, X: Any, distributions: np.ndarray, gamma: float) -> np.ndarray:
    """Return multiples of the queries' RBF-weighted sums of the training rows' distributions."""
    values = gram(Kernel("rbf", gamma), queries, X)
    values.diagonal()  # it refuses numbers that are too large
    votes = values.product(distributions.T).T
    far = np.flatnonzero(votes.sum(axis=1) < 1e-280)
    if far.size:  # all their weights underflow, so weigh relative to the nearest row
        reached = np.flatnonzero(distributions.any(axis=1))
        found = nearest(build_index(X[reached]), queries[far], min(_FAR_NEIGHBOURS, reached.size))
        gaps = found.distances**2 - found.distances[:, :1] ** 2
        shares = np.exp(-gamma * gaps)
        votes[far] = np.einsum("ij,ijk->ik", shares, distributions[reached[found.rows]])
    return votes
