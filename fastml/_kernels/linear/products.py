"""Products of a block of rows, from `start` to `stop`, with vectors and thin matrices."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.rows import WIDTH, Rows, copy_nonzeros, entry, row_add, row_dot, span
from fastml._runtime.jit import REORDER, kernel


@kernel
def multiply(X: Rows, start: int, stop: int, vector: np.ndarray, out: np.ndarray) -> None:
    """Set out[start:stop] to X[start:stop] @ vector."""
    for row in range(start, stop):
        out[row] = row_dot(X, row, vector)


@kernel
def add_rows(X: Rows, start: int, stop: int, factors: np.ndarray, total: np.ndarray) -> None:
    """Add factors[start:stop] @ X[start:stop] to `total`."""
    for row in range(start, stop):
        row_add(X, row, factors[row], total)


@kernel
def multiply_matrix(X: Rows, start: int, stop: int, matrix: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to X[start:stop] @ matrix, whose columns are the lanes."""
    for row in range(start, stop):
        first, last = span(X, row)
        for lane in range(0, matrix.shape[1], WIDTH):
            left = matrix.shape[1] - lane
            sums = simd.splat(0.0, WIDTH)
            for position in range(first, last):
                column, value = entry(X, first, position)
                sums = simd.fma(simd.load_first(matrix, (column, lane), left, WIDTH), value, sums)
            simd.store_first(out, (row - start, lane), left, sums)


@kernel
def add_outer(X: Rows, start: int, stop: int, factors: np.ndarray, total: np.ndarray) -> None:
    """Add X[start:stop].T @ factors to `total`, whose width is padded to a multiple of `WIDTH`."""
    for row in range(start, stop):
        first, last = span(X, row)
        for lane in range(0, factors.shape[1], WIDTH):
            lanes = simd.load_first(factors, (row - start, lane), factors.shape[1] - lane, WIDTH)
            for position in range(first, last):
                column, value = entry(X, first, position)
                sums = simd.load(total, (column, lane), WIDTH)
                simd.store(total, (column, lane), simd.fma(lanes, value, sums))


@kernel
def add_column_moments(
    X: Rows, start: int, stop: int, weights: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    """Add each column's weighted sum to `sums`, and that of its squares to `squares`."""
    for row in range(start, stop):
        first, last = span(X, row)
        weight = weights[row]
        for position in range(first, last if weight > 0 else first):
            column, value = entry(X, first, position)
            sums[column] += weight * value
            squares[column] += weight * value * value


@kernel(fastmath=REORDER)
def square_rows(X: Rows, start: int, stop: int, out: np.ndarray) -> None:
    """Set out[start:stop] to the squared lengths of the rows."""
    for row in range(start, stop):
        first, last = span(X, row)
        total = 0.0
        for position in range(first, last):
            total += entry(X, first, position)[1] ** 2
        out[row] = total


@kernel
def compress_rows(
    X: Rows, start: int, stop: int, ends: np.ndarray, indices: np.ndarray, data: np.ndarray
) -> int:
    """Write the rows' non-zeros, and in ends[row] where each row stops. Return their number.

    Return -1 once less than two rows' worth of room is left.
    """
    end = 0
    for row in range(start, stop):
        if end + 2 * X.origin.size + simd.LANES > data.size:
            return -1
        end = copy_nonzeros(X, row, indices, data, end)
        ends[row] = end
    return end


@kernel
def take_columns(
    X: Rows,
    n_rows: int,
    places: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> int:
    """Write the CSR matrix in which column j is column places[j], or is left out if that is -1.

    Return its number of entries. One more may be overwritten.
    """
    end = 0
    for row in range(n_rows):
        first, last = span(X, row)
        for position in range(first, last):
            column, value = entry(X, first, position)
            indices[end], data[end] = places[column], value
            end += places[column] >= 0
        indptr[row + 1] = end
    return end
