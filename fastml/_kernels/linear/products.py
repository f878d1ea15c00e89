"""Products of a block of rows, from `start` to `stop`, with vectors and thin matrices."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.rows import (
    WIDTH,
    Rows,
    copy_nonzeros,
    entry,
    last_dense_values,
    row_add,
    row_dot,
    span,
)
from fastml._runtime.jit import REORDER, inline, kernel

_REGISTER = simd.LANES // 2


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
def multiply_dense(X: Rows, start: int, stop: int, vectors: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to X[start:stop] @ vectors.T, for long dense rows and a few vectors.

    Those are padded with zeros to a multiple of 4, and in length to a multiple of `WIDTH`.
    """
    n_columns = X.origin.size
    for row in range(start, stop, 2):
        other = min(row + 1, stop - 1)
        for k in range(0, len(vectors), 4):
            zero = simd.splat(0.0, _REGISTER)
            sums = other_sums = zero, zero, zero, zero
            for column in range(0, n_columns, _REGISTER):
                origin = simd.load_first(X.origin, column, n_columns - column, _REGISTER)
                sums = _add_products(X, row, column, origin, vectors, k, sums)
                other_sums = _add_products(X, other, column, origin, vectors, k, other_sums)
            _store_sums(sums, out, row - start, k)
            _store_sums(other_sums, out, other - start, k)


@inline
def _add_products(
    X: Rows, row: int, column: int, origin: Any, vectors: Any, k: int, sums: Any
) -> Any:
    stored = simd.load_first(
        X.data, row * X.origin.size + column, X.origin.size - column, _REGISTER
    )
    values = simd.convert(stored, np.float64) - origin
    return (
        simd.fma(values, simd.load(vectors, (k, column), _REGISTER), sums[0]),
        simd.fma(values, simd.load(vectors, (k + 1, column), _REGISTER), sums[1]),
        simd.fma(values, simd.load(vectors, (k + 2, column), _REGISTER), sums[2]),
        simd.fma(values, simd.load(vectors, (k + 3, column), _REGISTER), sums[3]),
    )


@inline
def _store_sums(sums: Any, out: np.ndarray, row: int, k: int) -> None:
    for i in range(min(out.shape[1] - k, 4)):
        out[row, k + i] = simd.reduce_sum(sums[i])


@kernel
def add_dense_outer(X: Rows, start: int, stop: int, factors: np.ndarray, total: np.ndarray) -> None:
    """Add factors.T @ X[start:stop] to `total`, which is padded to a multiple of `WIDTH` columns.

    The rows are dense, and their number is a multiple of 4.
    """
    n_columns = X.origin.size
    for row in range(start, stop, 4):
        for column in range(0, n_columns, WIDTH):
            a = last_dense_values(X.data, X.origin, row * n_columns, column)
            b = last_dense_values(X.data, X.origin, (row + 1) * n_columns, column)
            c = last_dense_values(X.data, X.origin, (row + 2) * n_columns, column)
            d = last_dense_values(X.data, X.origin, (row + 3) * n_columns, column)
            for k in range(len(total)):
                sums = simd.fma(a, factors[row - start, k], simd.load(total, (k, column), WIDTH))
                sums = simd.fma(b, factors[row - start + 1, k], sums)
                sums = simd.fma(c, factors[row - start + 2, k], sums)
                simd.store(total, (k, column), simd.fma(d, factors[row - start + 3, k], sums))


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
