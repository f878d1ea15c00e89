"""Sparse rows against all centres at once: a lane is a centre, and a stored value one step."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.kmeans.bounds import BATCH, HUGE, TINY, Bounds, list_stale
from fastml._kernels.kmeans.distances import Sparse
from fastml._runtime.jit import REORDER, inline, kernel


class Table(NamedTuple):
    """The centres, and their squared distances from the rows' origin."""

    centers: np.ndarray  # float32 or float64
    norms: np.ndarray
    columns: np.ndarray  # empty, or (centers - origin).T, flat and with a vector of padding


@kernel
def keep_shared_columns(indptr: np.ndarray, indices: np.ndarray, columns: np.ndarray) -> int:
    """Move those of the sorted `columns` that every row stores to the front, and count them."""
    n_shared = columns.size
    for row in range(indptr.size - 1):
        n_kept, entry, stop = 0, indptr[row], indptr[row + 1]
        for i in range(n_shared):
            while entry < stop and indices[entry] < columns[i]:
                entry += 1
            columns[n_kept] = columns[i]
            n_kept += entry < stop and indices[entry] == columns[i]
        n_shared = n_kept
    return n_shared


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
    centers = simd.convert(simd.minimum(simd.iota() + first, table.norms.size - 1), np.int64)
    values = simd.gather(table.centers, centers * origin.size + column)
    return simd.convert(values, np.float64) - origin[column]


@kernel
def fill_columns(table: Table, origin: np.ndarray, start: int, stop: int) -> None:
    """Fill some of the table's columns."""
    n_centers = table.norms.size
    for column in range(start, stop):
        for first in range(0, n_centers, LANES):
            values = _column(table, origin, column, first)
            simd.store_first(table.columns, column * n_centers + first, n_centers - first, values)


@inline
def _squared_distances(X: Sparse, row: int, table: Table, out: np.ndarray) -> float:
    """Fill `out` for one row, writing up to a vector past the centres. Return its squared norm."""
    n_centers, norm = table.norms.size, 0.0
    for first in range(0, n_centers, LANES):
        norm, products = 0.0, simd.splat(0.0)
        for entry in range(X.indptr[row], X.indptr[row + 1]):
            column = np.int64(X.indices[entry])
            value = X.data[entry] - X.origin[column]
            norm += value * value
            if table.columns.size:
                weights = simd.load(table.columns, column * n_centers + first)
            else:
                weights = _column(table, X.origin, column, first)
            products = simd.fma(weights, value, products)
        norms = simd.load_first(table.norms, first, n_centers - first)
        simd.store(out, first, simd.maximum(simd.fma(products, -2, norms) + norm, 0))
    return norm


@kernel
def all_sparse_distances(
    X: Sparse, table: Table, squares: np.ndarray, out: np.ndarray, start: int
) -> None:
    """Fill `out` with the distances from the rows from `start` on. `squares` is scratch."""
    for i in range(out.shape[0]):
        _squared_distances(X, start + i, table, squares)
        for center in range(out.shape[1]):
            out[i, center] = np.sqrt(squares[center])


@kernel
def assign_sparse_rows(
    X: Sparse,
    table: Table,
    bounds: Bounds,
    rows: np.ndarray,
    squares: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Bring labels and bounds up to date, and return how many rows needed distances."""
    rounding = 6 * (X.origin.size + 8) * 2.0**-53  # as in `screen_error`
    n_searched = 0
    for batch in range(start, stop, BATCH):
        n_stale = list_stale(bounds, batch, min(batch + BATCH, stop), rows)
        n_searched += n_stale
        for i in range(n_stale):
            row = np.int64(rows[i])
            norm = _squared_distances(X, row, table, squares)
            nearest, least, second = 0, np.inf, np.inf
            for center in range(table.norms.size):
                nearest = center if squares[center] < least else nearest
                second = min(second, max(least, squares[center]))
                least = min(least, squares[center])
            second = min(second, HUGE**2)
            error = rounding * (norm + second) + TINY**2
            bounds.labels[row], bounds.upper[row] = nearest, np.sqrt(least + error)
            bounds.lower[row] = np.sqrt(max(second - error, 0.0))
    return n_searched
