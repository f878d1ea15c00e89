"""Sparse rows against all centres at once: a lane is a centre, and a stored value one step."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.kmeans.bounds import BATCH, HUGE, TINY, Bounds, list_stale, rank
from fastml._kernels.kmeans.distances import Sparse
from fastml._runtime.jit import REORDER, inline, kernel

DOUBLES = 8  # lanes: one cache line


class Table(NamedTuple):
    """The centres, and their squared distances from the rows' origin."""

    centers: np.ndarray  # float32 or float64
    norms: np.ndarray
    columns: np.ndarray  # empty, or (centers - origin).T padded to whole vectors


@kernel
def count_streaks(indptr: np.ndarray, indices: np.ndarray, streaks: np.ndarray) -> None:
    """Count in zeroed `streaks` how many rows store each column before the first that does not."""
    for row in range(indptr.size - 1):
        n_unbroken = 0
        for entry in range(indptr[row], indptr[row + 1]):
            is_unbroken = streaks[indices[entry]] == row
            streaks[indices[entry]] += is_unbroken
            n_unbroken += is_unbroken
        if n_unbroken == 0:
            break


@kernel(fastmath=REORDER)
def fill_norms(centers: np.ndarray, origin: np.ndarray, norms: np.ndarray) -> None:
    """Write the centres' squared distances from `origin`."""
    for center in range(centers.shape[0]):
        norm = 0.0
        for feature in range(centers.shape[1]):
            norm += (centers[center, feature] - origin[feature]) ** 2
        norms[center] = norm


@inline
def _column(table: Table, origin: np.ndarray, column: int, first: int) -> Any:
    """Gather one feature of the centres from `first` on, repeating the last in any spare lanes."""
    centers = simd.convert(simd.minimum(simd.iota(DOUBLES) + first, table.norms.size - 1), np.int64)
    values = simd.gather(table.centers, centers * origin.size + column)
    return simd.convert(values, np.float64) - origin[column]


@kernel
def fill_columns(table: Table, origin: np.ndarray, start: int, stop: int) -> None:
    """Fill some of the table's columns."""
    for column in range(start, stop):
        for first in range(0, table.norms.size, DOUBLES):
            simd.store(table.columns, (column, first), _column(table, origin, column, first))


@inline
def _scores(X: Sparse, row: int, table: Table, first: int) -> tuple[Any, float]:
    """Return |c|^2 - 2 x.c for the centres from `first` on, infinite past the last, and |x|^2."""
    norm, products = 0.0, simd.splat(0.0, DOUBLES)
    for entry in range(X.indptr[row], X.indptr[row + 1]):
        column = np.int64(X.indices[entry])
        value = X.data[entry] - X.origin[column]
        norm += value * value
        if table.columns.size:
            weights = simd.load(table.columns, (column, first), DOUBLES)
        else:
            weights = _column(table, X.origin, column, first)
        products = simd.fma(weights, value, products)
    n_left = table.norms.size - first
    scores = simd.fma(products, -2, simd.load_first(table.norms, first, n_left, DOUBLES))
    return simd.where(simd.iota(DOUBLES) < n_left, scores, np.inf), norm


@inline
def squared_distances(X: Sparse, row: int, table: Table, first: int) -> Any:
    """Return a row's squared distances to the centres from `first` on, infinite past the last."""
    scores, norm = _scores(X, row, table, first)
    return simd.maximum(scores + norm, 0)


@kernel
def all_sparse_distances(X: Sparse, table: Table, out: np.ndarray, start: int) -> None:
    """Fill `out` with the distances from the rows from `start` on."""
    for i in range(out.shape[0]):
        for first in range(0, out.shape[1], DOUBLES):
            distances = simd.sqrt(squared_distances(X, start + i, table, first))
            simd.store_first(
                out, (i, first), out.shape[1] - first, simd.convert(distances, out.dtype)
            )


@inline
def _two_nearest(X: Sparse, row: int, table: Table) -> tuple[int, float, float, float]:
    """Return a row's nearest centre, its two least scores, and its squared norm."""
    far, norm = simd.splat(np.inf, DOUBLES), 0.0
    leaders = far, far, simd.splat(np.int32(0), DOUBLES)
    for first in range(0, table.norms.size, DOUBLES):
        scores, norm = _scores(X, row, table, first)
        leaders = rank(leaders, scores, first)
    leasts, seconds, firsts = leaders
    centers, least = firsts + simd.iota(DOUBLES), simd.reduce_min(leasts)
    nearest = simd.reduce_min(simd.where(leasts == least, centers, table.norms.size - 1))
    return nearest, least, simd.reduce_min(simd.where(centers == nearest, seconds, leasts)), norm


@kernel
def nearest_sparse(X: Sparse, table: Table, labels: np.ndarray, start: int, stop: int) -> None:
    """Label some rows, keeping no bounds. A row with no finite distance gets -1."""
    for row in range(start, stop):
        if table.norms.size <= DOUBLES:
            scores, norm = _scores(X, row, table, 0)
            least = simd.reduce_min(scores)
            nearest = simd.trailing_zeros(simd.bits(scores == least))
        else:
            nearest, least, _, norm = _two_nearest(X, row, table)
        labels[row] = nearest if least + norm < np.inf else -1


@kernel
def assign_sparse_rows(
    X: Sparse, table: Table, bounds: Bounds, rows: np.ndarray, start: int, stop: int
) -> int:
    """Bring labels and bounds up to date, and return how many rows needed distances."""
    rounding = 6 * (X.origin.size + 8) * 2.0**-53  # as in `screen_error`
    n_searched = 0
    for batch in range(start, stop, BATCH):
        n_stale = list_stale(bounds, batch, min(batch + BATCH, stop), rows)
        n_searched += n_stale
        for i in range(n_stale):
            row = np.int64(rows[i])
            bounds.labels[row], least, second, norm = _two_nearest(X, row, table)
            least, second = max(least + norm, 0.0), min(max(second + norm, 0.0), HUGE**2)
            error = rounding * (norm + second) + TINY**2
            bounds.upper[row] = np.sqrt(least + error)
            bounds.lower[row] = np.sqrt(max(second - error, 0.0))
    return n_searched
