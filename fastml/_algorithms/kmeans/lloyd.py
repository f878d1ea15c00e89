"""Lloyd's iteration: label each row with its nearest centre, then move each centre to its mean."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.search import ScreenSearch, Search, new_search
from fastml._kernels.kmeans.sums import move_centers, new_sums
from fastml._runtime.progress import Advance, silent

_MOST_SMALL_STEPS = 500  # in one call, which Ctrl-C must wait for


class Clustering(NamedTuple):
    """The end of a run. The labels are the nearest of these centres."""

    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int
    converged: bool


def lloyd(
    rows: Rows,
    weights: np.ndarray,
    start: np.ndarray,
    *,
    max_iter: int = 300,
    tol: float = 1e-4,
    spherical: bool = False,
    advance: Advance = silent,
    settled: float | None = None,
    summed: np.ndarray | None = None,
) -> Clustering:
    """Iterate until the squared shifts sum to at most `tol` times the columns' mean variance.

    Centres are rounded to X's type at every step, so the labels fit the centres that a model
    keeps. `spherical` keeps them at unit length, for rows of unit length. `settled` is that bound
    on the shifts, if it is known. `summed` receives the labels whose means the centres are.
    """
    if settled is None:
        settled = tol * rows.mean_variance(weights) if tol > 0 else 0.0
    centers = start.astype(rows.X.dtype, copy=False).astype(np.float64, order="C")
    search, sums = new_search(rows, centers), new_sums(*centers.shape)
    update = sums, rows.X.dtype == np.float32, spherical, centers, search.shifts, search.motion
    summed = np.empty(rows.n_rows, np.int32) if summed is None else summed
    summed.fill(-1)  # the labels that the sums reflect
    labels, n_moved, n_iter, shift = search.labels, rows.n_rows, 0, np.inf
    if isinstance(search, ScreenSearch) and search.is_small:
        limits = float(settled), min(int(max_iter), _MOST_SMALL_STEPS)
        n_iter, shift = search.iterate(weights, summed, sums, search.shifts, spherical, *limits)
        advance(n_iter)
    else:
        search.assign()
    while n_iter < max_iter and not shift <= settled:
        n_moved = rows.move(weights, summed, labels, sums, n_moved)
        summed[:] = labels
        if np.count_nonzero(sums.counts) < len(centers):
            _refill(search, weights, np.flatnonzero(sums.counts == 0))
            rows.move(weights, summed, labels, sums, 0)
            summed[:] = labels
        shift = move_centers(*update)
        search.assign()
        n_iter += 1
        advance(1)
    converged = shift <= settled or bool((labels == summed).all())
    del search, update, summed  # their memory is free for the distances
    return Clustering(centers, labels, rows.inertia(centers, labels, weights), n_iter, converged)


def best_of(runs: Iterable[Clustering]) -> Clustering:
    """Return the first run of least inertia. A gain within rounding error does not count."""
    runs = iter(runs)
    best = next(runs)
    for run in runs:
        if run.inertia < best.inertia * (1 - 1e-12):
            best = run
    return best


def _refill(search: Search, weights: np.ndarray, empty: np.ndarray) -> None:
    """Give each empty cluster one of the rows that are farthest from their centres."""
    centers, labels = search.centers, search.labels
    distances = search.rows.own_distances(centers, labels)
    # A row that only rounding parts from its centre would wander between clusters for ever.
    noise = search.rows.rounding_noise(centers)
    spare = np.flatnonzero((distances > noise[labels]) & (weights > 0))
    if len(spare) > len(empty):
        cutoff = np.partition(distances[spare], -len(empty))[-len(empty)]
        spare = spare[distances[spare] >= cutoff]
    farthest = spare[np.argsort(-distances[spare], kind="stable")[: len(empty)]]
    search.relabel(farthest, empty[: len(farthest)])
