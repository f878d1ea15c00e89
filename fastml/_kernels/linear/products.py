"""Products of a block of rows, from `start` to `stop`, with vectors and thin matrices."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, emits, shuffle, word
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
from fastml._runtime.jit import REORDER, inline, kernel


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


@word
def _pair_sums(typing: Any, first: Any, second: Any) -> Word:
    """Return the sums of adjacent lanes, of one vector and then of the other."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        picks = (range(parity, 2 * first.lanes, 2) for parity in (0, 1))
        return builder.fadd(*(shuffle(builder, a, b, lanes) for lanes in picks))

    return first(first, first), emits(emit)


@inline
def _widened(data: np.ndarray, start: int, n: int) -> Any:
    return simd.convert(simd.load_first(data, start, n, WIDTH), np.float64)


@kernel
def multiply_dense(data: np.ndarray, vector: np.ndarray, bias: float, out: np.ndarray) -> bool:
    """Set `out` to X @ vector + bias for a flattened C array. Return whether all of it is finite.

    Four rows share the summing of their lanes, which is most of a short row's work.
    """
    depth, last, zeros = vector.size, (out.size - 1) * vector.size, simd.splat(0.0, WIDTH)
    for row in range(0, out.size, 4):
        p = row * depth
        q, r, s = min(p + depth, last), min(p + 2 * depth, last), min(p + 3 * depth, last)
        a = b = c = d = simd.splat(0.0, WIDTH)
        for j in range(0, depth, WIDTH):
            for line in range(4):
                simd.prefetch(data, s + STREAMED + 4 * j + line * WIDTH)
            factors = _widened(vector, j, depth - j)
            a = simd.fma(_widened(data, p + j, depth - j), factors, a)
            b = simd.fma(_widened(data, q + j, depth - j), factors, b)
            c = simd.fma(_widened(data, r + j, depth - j), factors, c)
            d = simd.fma(_widened(data, s + j, depth - j), factors, d)
        halves = _pair_sums(_pair_sums(a, b), _pair_sums(c, d))
        sums = _pair_sums(halves, halves) + bias
        zeros += sums - sums
        simd.store_first(out, row, min(out.size - row, 4), sums)
    return simd.reduce_sum(zeros) == 0


@kernel
def add_rows(X: Rows, start: int, stop: int, factors: np.ndarray, total: np.ndarray) -> None:
    """Add factors[start:stop] @ X[start:stop] to `total`."""
    for row in range(start, stop):
        row_add(X, row, factors[row], total)


@kernel(fastmath=frozenset({"contract"}))
def multiply_scant(
    X: Rows, start: int, coef: np.ndarray, step: int, pace: int, bias: np.ndarray, out: np.ndarray
) -> bool:
    """Do as `multiply_matrix` does, with matrix[column, j] at coef[j * step + column * pace]."""
    end, zero = bias.size - 1, 0.0
    for j in range(0, bias.size, 4):
        q, r, s = min(j + 1, end), min(j + 2, end), min(j + 3, end)
        for row in range(len(out)):
            first, last = span(X, start + row)
            a, b, c, d = bias[j], bias[q], bias[r], bias[s]
            for position in range(first, last):
                column, value = entry(X, first, position)
                at = column * pace
                a, b = a + coef[j * step + at] * value, b + coef[q * step + at] * value
                c, d = c + coef[r * step + at] * value, d + coef[s * step + at] * value
            for k in range(j, min(j + 4, bias.size)):
                out[row, k] = a
                a, b, c, zero = b, c, d, zero + (a - a)
    return zero == 0


@kernel
def multiply_matrix(
    X: Rows, start: int, stop: int, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> bool:
    """Set `out` to X[start:stop] @ matrix + bias. Return whether all of it is finite."""
    zeros = simd.splat(0.0, WIDTH)
    for row in range(start, stop):
        first, last = span(X, row)
        for lane in range(0, matrix.shape[1], WIDTH):
            left = matrix.shape[1] - lane
            sums = simd.load_first(bias, lane, bias.size - lane, WIDTH)
            for position in range(first, last):
                column, value = entry(X, first, position)
                sums = simd.fma(simd.load_first(matrix, (column, lane), left, WIDTH), value, sums)
            simd.store_first(out, (row - start, lane), left, sums)
            zeros += sums - sums
    return simd.reduce_sum(zeros) == 0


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
