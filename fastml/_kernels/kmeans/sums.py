"""The weighted sums of the clusters, kept up to date by moving only the rows that change label.

Each sum carries the error of all its additions (Knuth's two-sum), so a row that leaves takes away
what it brought. The sums do not drift, however long the run and however far the data from zero.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.kmeans.bounds import BATCH, ROUND_UP, record_shifts
from fastml._kernels.kmeans.distances import prefetch_row
from fastml._runtime.jit import inline, kernel
from fastml._runtime.memory import aligned_empty

_DOUBLES = LANES // 2
_LEAST_SHIFT = 1e-37  # a normal float32, so that no shift is lost to underflow


class Sums(NamedTuple):
    """Each cluster's totals. Along the second axis lie a sum and its error."""

    rows: np.ndarray  # (cluster, 2, feature), padded to whole vectors
    weights: np.ndarray  # (cluster, 2)
    counts: np.ndarray  # of the rows that have weight


def new_sums(n_clusters: int, n_features: int) -> Sums:
    """Return the sums of empty clusters."""
    rows = aligned_empty((n_clusters, 2, n_features + -n_features % _DOUBLES), np.float64)
    rows.fill(0)
    return Sums(rows, np.zeros((n_clusters, 2)), np.zeros(n_clusters, np.int64))


@inline
def _add(total: Any, error: Any, term: Any) -> Any:
    result = total + term
    taken = result - total
    return result, error + ((total - (result - taken)) + (term - taken))


@inline
def _add_product(high: Any, low: Any, values: Any, weight: float) -> Any:
    """Add values * weight to a sum and its error. A fused multiply-add finds the product's."""
    terms = values * weight
    return _add(high, low + simd.fma(values, weight, -terms), terms)


@inline
def _add_row(dense: Any, sparse: Any, row: int, weight: float, sums: Sums, cluster: int) -> None:
    totals, weights, counts = sums
    counts[cluster] += 1 if weight > 0 else -1
    weights[cluster, 0], weights[cluster, 1] = _add(
        weights[cluster, 0], weights[cluster, 1], weight
    )
    if dense is not None:
        for first in range(0, dense.shape[1], _DOUBLES):
            values = simd.load_first(dense, (row, first), dense.shape[1] - first, _DOUBLES)
            high, low = (cluster, 0, first), (cluster, 1, first)
            total, error = simd.load(totals, high, _DOUBLES), simd.load(totals, low, _DOUBLES)
            total, error = _add_product(total, error, simd.convert(values, np.float64), weight)
            simd.store(totals, high, total)
            simd.store(totals, low, error)
    if sparse is not None:
        for entry in range(sparse.indptr[row], sparse.indptr[row + 1]):
            column = sparse.indices[entry]
            value = simd.splat(np.float64(sparse.data[entry]), 1)
            total, error = totals[cluster, 0, column], totals[cluster, 1, column]
            total, error = _add_product(total, error, value, weight)
            totals[cluster, 0, column] = simd.lane(total, 0)
            totals[cluster, 1, column] = simd.lane(error, 0)


@kernel
def move_rows(
    dense: Any,
    sparse: Any,
    weights: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    sums: Sums,
    rows: np.ndarray,
    lowest: int,
    beyond: int,
    start: int,
    stop: int,
) -> int:
    """Move rows between the sums of range(lowest, beyond); return how many arrived.

    A cluster meets its rows in a fixed order, so sharing the clusters among threads changes no
    bit. `rows` is scratch for a batch.
    """
    n_listed = n_arrived = 0
    lead = min(1 + 512 // sums.rows.shape[2], 12)
    for batch in range(start, stop, BATCH):
        for labels, sign in ((before, -1.0), (after, 1.0)):
            n_listed = 0
            for first in range(batch, min(batch + BATCH, stop), LANES):
                old = simd.load_first(before, first, stop - first)
                new = simd.load_first(after, first, stop - first)
                own = new if sign > 0 else old
                moves = (old != new) & (own >= lowest) & (own < beyond)
                simd.store(rows, n_listed, simd.compress(simd.iota() + first, moves))
                n_listed += simd.count(moves)
            # The rows are scattered, so each is fetched a few turns before it is added.
            for i in range(-lead, n_listed):
                if i + lead < n_listed:
                    simd.prefetch(weights, rows[i + lead])
                    if dense is not None:
                        prefetch_row(dense, np.int64(rows[i + lead]))
                if i >= 0 and weights[rows[i]] > 0:
                    row = np.int64(rows[i])
                    _add_row(dense, sparse, row, sign * weights[row], sums, np.int64(labels[row]))
        n_arrived += n_listed
    return n_arrived


@kernel
def add_offsets(X: np.ndarray, weights: np.ndarray, origin: np.ndarray, total: np.ndarray) -> None:
    """Add weights @ (X - origin) to `total`, which is padded to whole vectors."""
    for row in range(X.shape[0]):
        for first in range(0, X.shape[1], _DOUBLES):
            n_left = X.shape[1] - first
            values = simd.convert(simd.load_first(X, (row, first), n_left, _DOUBLES), np.float64)
            values -= simd.load_first(origin, first, n_left, _DOUBLES)
            simd.store(total, first, simd.load(total, first, _DOUBLES) + values * weights[row])


@inline
def _mean(sums: Sums, cluster: int, first: int) -> Any:
    """Return a vector of a cluster's mean, corrected so that equal values give just that value."""
    high = simd.load(sums.rows, (cluster, 0, first), _DOUBLES)
    low = simd.load(sums.rows, (cluster, 1, first), _DOUBLES)
    weight, error = _add(sums.weights[cluster, 0], 0.0, sums.weights[cluster, 1])
    mean = (high + low) * (1 / weight)
    return mean + (simd.fma(mean, -weight, high) + (low - mean * error)) * (1 / weight)


@kernel
def move_centers(
    sums: Sums,
    is_single: bool,
    spherical: bool,
    centers: np.ndarray,
    shifts: np.ndarray,
    motion: np.ndarray,
) -> float:
    """Move each centre to its mean, and return the sum of the squared shifts.

    Means are rounded to float32 if `is_single`, and of unit length if `spherical`; a cluster that
    has no mean stays. The float32 `shifts` are rounded up, and recorded in `motion`.
    """
    n_features, total = centers.shape[1], 0.0
    for cluster in range(centers.shape[0]):
        scale = 1.0
        norms = moves = simd.splat(0.0, _DOUBLES)
        if spherical:
            for first in range(0, n_features, _DOUBLES):
                mean = _mean(sums, cluster, first)
                norms = simd.fma(mean, mean, norms)
            scale = 1 / np.sqrt(simd.reduce_sum(norms))
        if sums.counts[cluster] > 0 and scale < np.inf:
            for first in range(0, n_features, _DOUBLES):
                mean = _mean(sums, cluster, first) * scale
                if is_single:
                    mean = simd.convert(simd.convert(mean, np.float32), np.float64)
                at, n_left = cluster * n_features + first, n_features - first
                move = mean - simd.load_first(centers, at, n_left, _DOUBLES)
                moves = simd.fma(move, move, moves)
                if n_left >= _DOUBLES:
                    simd.store(centers, at, mean)
                else:
                    simd.store_first(centers, at, n_left, mean)
        squared = simd.reduce_sum(moves)
        total += squared
        shifts[cluster] = np.sqrt(squared) * ROUND_UP + _LEAST_SHIFT
    record_shifts(shifts, motion)
    return total
