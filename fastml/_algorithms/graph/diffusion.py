"""Spreading known labels over a graph, and weighing them for new rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Gram, Kernel, Strips, gram
from fastml._algorithms.latent.products import product
from fastml._algorithms.neighbors import build_index, nearest
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.graph.diffusion import CLASS_LANES, clamp_labels, gather_labels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks

_UNDERFLOW = 1e-307  # RBF values never fall below about this, however far the rows are
_LIFT = 2.0**300  # keeps products of faint weights and faint labels from underflow, which is slow
_FAR_NEIGHBOURS = 30


class Diffusion(NamedTuple):
    """Each row's class weights, which sum to one unless no label reached it."""

    distributions: np.ndarray
    n_iter: int
    converged: bool


Gather = Callable[[np.ndarray, np.ndarray], object]
"""Given all rows' class weights, writes their sums over each row's neighbours."""


@single_threaded_blas()
def diffuse(
    weights: Any, codes: np.ndarray, n_classes: int, alpha: float, max_iter: int, tol: float
) -> Diffusion:
    """Iterate until the labels change by less than `tol` in all.

    `weights` is a matrix, which is overwritten, or the RBF kernel's `Gram`. An `alpha` of one is
    label propagation (Zhu and Ghahramani, 2002), and a lesser one is label spreading (Zhou and
    others, 2004). Unknown classes have negative codes.
    """
    n, known = len(codes), np.flatnonzero(codes >= 0)
    labels, spare = np.zeros((2, n, n_classes + -n_classes % CLASS_LANES))
    labels[known, codes[known]] = 1
    if not isinstance(weights, Gram):
        gather = _over_matrix(weights, normalise=alpha < 1)
    elif alpha < 1:
        gather = _spreading_over(weights, n_classes)
    else:
        gather = _propagating_over(weights, codes, n_classes)

    n_iter, change = 0, float(len(known))
    while n_iter < max_iter and change >= tol:
        gather(labels, spare)
        clamp = partial(clamp_labels, codes, alpha, labels, spare)
        change = sum(run_blocks(clamp, n, labels.shape[1] / 2))
        labels, spare = spare, labels
        n_iter += 1
    return Diffusion(normalised(labels[:, :n_classes], 0), n_iter, change < tol)


def _over_matrix(weights: Any, normalise: bool) -> Gather:
    """To normalise is to drop loops, and to divide by the roots of both ends' degrees."""
    n = weights.shape[0]
    if not sparse.issparse(weights):
        if normalise:
            np.fill_diagonal(weights, 0)
            scales = _inverse_roots(weights.sum(axis=0))
            weights *= scales[:, None]
            weights *= scales
        return lambda labels, out: np.copyto(out, product(weights, labels))
    if normalise:
        rows = np.arange(n).repeat(np.diff(weights.indptr))
        weights.data[rows == weights.indices] = 0
        scales = _inverse_roots(np.bincount(weights.indices, weights.data, n))
        weights.data *= scales[rows]
        weights.data *= scales[weights.indices]
    gather, row_ns = partial(gather_labels, csr_parts(weights)), (weights.nnz / n + 4) / 16
    return lambda labels, out: run_blocks(partial(gather, labels, out), n, row_ns * out.shape[1])


def _spreading_over(values: Gram, k: int) -> Gather:
    n = values.shape[0]
    strips = Strips(values, np.arange(n), 0, _UNDERFLOW)
    scales = _inverse_roots(strips.product(np.ones((1, n))))
    multiply, before, after = strips.product, scales * _LIFT, scales / _LIFT
    return lambda labels, out: np.multiply(multiply(labels.T[:k] * before), after, out=out.T[:k])


def _propagating_over(values: Gram, codes: np.ndarray, k: int) -> Gather:
    """Known rows never change, so their part is summed once, and only the others are gathered."""
    known, unknown = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
    multiply = Strips(values, unknown, 1, _UNDERFLOW).product
    fixed = values.product(np.eye(k)[:, codes[known]], unknown, known)
    fixed *= _LIFT * (fixed > _UNDERFLOW * known.size)

    def gather(labels: np.ndarray, out: np.ndarray) -> None:
        out[unknown, :k] = (multiply(labels.take(unknown, axis=0).T[:k] * _LIFT) + fixed).T

    return gather


def normalised(rows: np.ndarray, fill: float) -> np.ndarray:
    """Return the rows divided by their sums, and `fill` in rows of zeros."""
    sums = rows.sum(axis=1, keepdims=True)
    return np.divide(rows, sums, out=np.full(rows.shape, float(fill)), where=sums > 0)


def _inverse_roots(degrees: np.ndarray) -> np.ndarray:
    return np.where(degrees > 0, degrees, 1) ** -0.5


def best_classes(X: Any, distributions: np.ndarray) -> np.ndarray:
    """Return each row's class. One that no label reached takes that of the nearest that one did."""
    best, is_reached = distributions.argmax(axis=1), distributions.any(axis=1)
    if not is_reached.all():
        reached, missed = np.flatnonzero(is_reached), np.flatnonzero(~is_reached)
        best[missed] = best[reached[nearest(build_index(X[reached]), X[missed], 1).rows[:, 0]]]
    return best


def rbf_votes(queries: Any, X: Any, distributions: np.ndarray, gamma: float) -> np.ndarray:
    """Return multiples of the queries' RBF-weighted sums of the training rows' distributions."""
    if (reached := np.flatnonzero(distributions.any(axis=1))).size < len(distributions):
        X, distributions = X[reached], distributions[reached]
    values = gram(Kernel("rbf", gamma), queries, X)
    values.diagonal()  # it refuses numbers that are too large
    votes = values.product(distributions.T).T
    far = np.flatnonzero(votes.sum(axis=1) < 1e-280)
    if far.size:  # all their weights underflow, so weigh relative to the nearest row
        found = nearest(build_index(X), queries[far], min(_FAR_NEIGHBOURS, reached.size))
        gaps = found.distances**2 - found.distances[:, :1] ** 2
        votes[far] = np.einsum("ij,ijk->ik", np.exp(-gamma * gaps), distributions[found.rows])
    return votes
