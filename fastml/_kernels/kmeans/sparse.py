"""Sparse rows against all centres at once: a lane is a centre, and a stored value one step."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.kmeans.bounds import BATCH, HUGE, TINY, Bounds, list_stale
from fastml._kernels.kmeans.distances import Sparse
from fastml._runtime.jit import inline, kernel


class Table(NamedTuple):
    """The centres, measured from the rows' origin."""

    columns: np.ndarray  # flat: feature after feature, then a vector of padding
    norms: np.ndarray  # squared


@kernel
def fill_table(centers: np.ndarray, origin: np.ndarray, table: Table) -> None:
    """Write the centres to a table whose norms are zero."""
    n_centers = centers.shape[0]
    for feature in range(centers.shape[1]):
        for center in range(n_centers):
            value = centers[center, feature] - origin[feature]
            table.columns[feature * n_centers + center] = value
            table.norms[center] += value * value


@inline
def _squared_distances(X: Sparse, row: int, table: Table, out: np.ndarray) -> float:
    """Fill `out` for one row, writing up to a vector past the centres. Return its squared norm."""
    n_centers, norm = table.norms.size, 0.0
    for first in range(0, n_centers, LANES):
        norm, products = 0.0, simd.splat(0.0)
        for entry in range(X.indptr[row], X.indptr[row + 1]):
            column = X.indices[entry]
            value = X.data[entry] - X.origin[column]
            norm += value * value
            weights = simd.load(table.columns, column * n_centers + first)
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
