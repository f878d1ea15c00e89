"""Whole iterations in one call, for data so small that a call costs more than its work."""

import numpy as np

from fastml._kernels.kmeans import screen, sums
from fastml._kernels.kmeans.bounds import Bounds
from fastml._runtime.jit import inline, kernel

# Inlined, these need no compilation of their own.
_assign_rows = inline(screen.assign_rows.py_func)  # type: ignore[attr-defined]
_move_rows = inline(sums.move_rows.py_func)  # type: ignore[attr-defined]
_move_centers = inline(sums.move_centers.py_func)  # type: ignore[attr-defined]


@kernel
def iterate(
    X: np.ndarray,
    centers: np.ndarray,
    origin: np.ndarray,
    bounds: Bounds,
    stage: screen.Stage,
    space: screen.Screen,
    weights: np.ndarray,
    summed: np.ndarray,
    totals: sums.Sums,
    shifts: np.ndarray,
    spherical: bool,
    settled: float,
    max_iter: int,
) -> tuple[int, float]:
    """Iterate until the shift is `settled` or a cluster is empty; return the steps and last shift.

    The labels then fit the centres. `summed` holds the labels that `totals` reflects.
    """
    n_rows, n_clusters = X.shape[0], centers.shape[0]
    n_iter, shift = 0, np.inf
    while True:
        _assign_rows(X, centers, origin, bounds, stage, space, 0, n_rows)
        if n_iter == max_iter or shift <= settled:
            return n_iter, shift
        labels = bounds.labels
        _move_rows(X, None, weights, summed, labels, totals, stage.rows, 0, n_clusters, 0, n_rows)
        for row in range(n_rows):
            summed[row] = labels[row]
        for cluster in range(n_clusters):
            if totals.counts[cluster] == 0:
                return n_iter, shift
        shift = _move_centers(totals, X.itemsize == 4, spherical, centers, shifts, bounds.motion)
        n_iter += 1
