"""Reading parts of a matrix that is stored whole, or by its upper half."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.gram.chunk import Terms
from fastml._runtime.jit import REORDER, kernel


@kernel
def stored_matrix(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to matrix[rows][:, columns]."""
    for position in range(rows.size):
        row = rows[position]
        for k in range(columns.size):
            out[position, k] = matrix[row, columns[k]]


@kernel(fastmath=REORDER)
def stored_product(
    matrix: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    terms: Terms,
    out: np.ndarray,
    first_column: int,
) -> None:
    """Add each row's sums to its column of `out`. `values` has room for one row's columns."""
    coefficients, starts, outputs = terms
    for position in range(rows.size):
        row, ahead = rows[position], rows[min(position + 1, rows.size - 1)]
        for k in range(columns.size):
            simd.prefetch(matrix, ahead * matrix.shape[1] + columns[k])
            values[k] = matrix[row, columns[k]]
        for group in range(outputs.shape[0]):
            for r in range(outputs.shape[1]):
                total = 0.0
                for k in range(starts[group], starts[group + 1]):
                    total += values[k] * coefficients[r, k]
                out[outputs[group, r], first_column + position] += total


@kernel
def add_strip(strip: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """Add vectors @ (S + S.T) to `out`, where S is zero but for the strip.

    The strip is a block of columns, from the top down to the diagonal and zero below it. Both of
    its sides are multiples of LANES. Each weight is read from memory once, and serves two rows.
    """
    stop, width = strip.shape
    first = stop - width
    for row in range(0, stop, 4):
        for k in range(vectors.shape[0]):
            a = b = c = d = simd.splat(0.0)
            x0, x1 = vectors[k, row], vectors[k, row + 1]
            x2, x3 = vectors[k, row + 2], vectors[k, row + 3]
            for at in range(max(row - first, 0) // simd.LANES * simd.LANES, width, simd.LANES):
                x, total = simd.load(vectors, (k, first + at)), simd.load(out, (k, first + at))
                weights = simd.load(strip, (row, at))
                a, total = simd.fma(weights, x, a), simd.fma(weights, x0, total)
                weights = simd.load(strip, (row + 1, at))
                b, total = simd.fma(weights, x, b), simd.fma(weights, x1, total)
                weights = simd.load(strip, (row + 2, at))
                c, total = simd.fma(weights, x, c), simd.fma(weights, x2, total)
                weights = simd.load(strip, (row + 3, at))
                d, total = simd.fma(weights, x, d), simd.fma(weights, x3, total)
                simd.store(out, (k, first + at), total)
            out[k, row] += simd.reduce_sum(a)
            out[k, row + 1] += simd.reduce_sum(b)
            out[k, row + 2] += simd.reduce_sum(c)
            out[k, row + 3] += simd.reduce_sum(d)
