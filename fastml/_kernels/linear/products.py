"""Products of a block of rows, from `start` to `stop`, with vectors and thin matrices."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.rows import (
    STREAMED,
    WIDTH,
    Rows,
    copy_nonzeros,
    entry,
    last_dense_values,
    row_add,
    row_dot,
    span,
)
from fastml._runtime.jit import REORDER, kernel


@kernel
def multiply(X: Rows, start: int, stop: int, vector: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to X[start:stop] @ vector."""
    for row in range(start, stop):
        out[row - start] = row_dot(X, row, vector)


@kernel(fastmath=REORDER)
def multiply_columns(
    columns: np.ndarray, start: int, stop: int, vector: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to X[start:stop] @ vector, given the transpose of a dense X."""
    for i in range(stop - start):
        out[i] = 0.0
    for j in range(len(columns)):
        factor = vector[j]
        for i in range(stop - start):
            out[i] += columns[j, start + i] * factor


@kernel
def multiply_dense(
    data: np.ndarray,
    row_step: int,
    column_step: int,
    matrix: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to X @ matrix + bias, where X[i, j] is data[i * row_step + j * column_step].

    The matrix is padded to whole vectors, each of which meets six rows at a time. Unlike the
    factors of `common/product.py`, each row comes from memory once, so it is fetched ahead.
    """
    n_rows, width = out.shape
    ahead, pace = (12 * row_step + STREAMED, 6) if column_step == 1 else (4 * WIDTH, column_step)
    for row in range(0, n_rows, 6):
        p, last = row * row_step, (n_rows - 1) * row_step
        q, r = min(p + row_step, last), min(p + 2 * row_step, last)
        s, t = min(p + 3 * row_step, last), min(p + 4 * row_step, last)
        u = min(p + 5 * row_step, last)
        for k in range(0, width, simd.LANES):
            a = b = c = d = e = f = simd.load_first(bias, k, bias.size - k)
            for j in range(len(matrix)):
                simd.prefetch(data, p + ahead + j * pace)
                lanes, at = simd.load(matrix, (j, k)), j * column_step
                a, b = simd.fma(lanes, data[p + at], a), simd.fma(lanes, data[q + at], b)
                c, d = simd.fma(lanes, data[r + at], c), simd.fma(lanes, data[s + at], d)
                e, f = simd.fma(lanes, data[t + at], e), simd.fma(lanes, data[u + at], f)
            for i in range(row, min(row + 6, n_rows)):
                simd.store_first(out, (i, k), width - k, a)
                a, b, c, d, e = b, c, d, e, f


@kernel
def add_rows(X: Rows, start: int, stop: int, factors: np.ndarray, total: np.ndarray) -> None:
    """Add factors[start:stop] @ X[start:stop] to `total`."""
    for row in range(start, stop):
        row_add(X, row, factors[row], total)


@kernel
def multiply_matrix(
    X: Rows, start: int, stop: int, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to X[start:stop] @ matrix + bias, which may be empty. Columns are the lanes."""
    for row in range(start, stop):
        first, last = span(X, row)
        for lane in range(0, matrix.shape[1], WIDTH):
            left = matrix.shape[1] - lane
            sums = simd.load_first(bias, lane, bias.size - lane, WIDTH)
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
