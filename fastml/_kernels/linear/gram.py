"""Weighted sums of the outer products of rows [x, 1, extra]: Gram matrices and Hessians.

Only the lower triangle is complete. Rows of weight zero cost nothing.
"""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.rows import STREAMED, WIDTH, Rows, copy_nonzeros, dense_values
from fastml._runtime.jit import inline, kernel

TILE_WIDTH = simd.LANES


@inline
def _pack_rows(
    X: Rows, extra: np.ndarray, weights: np.ndarray, start: int, stop: int, packed: np.ndarray
) -> tuple[int, int]:
    """Fill `packed` with dense rows times the roots of their weights, as far as they last.

    Return the number packed, and the row at which to go on.
    """
    n_columns, count, row = X.origin.size, 0, start
    whole = n_columns & -WIDTH
    while row < stop and count < len(packed):
        if weights[row] > 0:
            root, first = math.sqrt(weights[row]), row * n_columns
            for column in range(0, whole, WIDTH):
                simd.prefetch(X.data, first + column + STREAMED)
                values = dense_values(X.data, X.origin, first, column)
                simd.store(packed, (count, column), values * root)
            for column in range(whole, n_columns):
                packed[count, column] = (X.data[first + column] - X.origin[column]) * root
            packed[count, n_columns] = root
            for column in range(extra.shape[1]):
                packed[count, n_columns + 1 + column] = extra[row, column] * root
            count += 1
        row += 1
    return count, row


@kernel
def add_dense_gram(
    X: Rows,
    extra: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    packed: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add dense rows' products to `gram`, which like `packed` is zero-padded to whole tiles."""
    size = X.origin.size + 1 + extra.shape[1]
    while start < stop:
        count, start = _pack_rows(X, extra, weights, start, stop, packed)
        for top in range(0, size, 4):
            for left in range(0, top + 4, TILE_WIDTH):
                _add_tile(packed, count, top, left, gram)


@inline
def _add_tile(packed: np.ndarray, count: int, top: int, left: int, gram: np.ndarray) -> None:
    a = b = c = d = simd.splat(0.0)
    for row in range(count):
        values = simd.load(packed, (row, left))
        a = simd.fma(values, packed[row, top], a)
        b = simd.fma(values, packed[row, top + 1], b)
        c = simd.fma(values, packed[row, top + 2], c)
        d = simd.fma(values, packed[row, top + 3], d)
    simd.store(gram, (top, left), simd.load(gram, (top, left)) + a)
    simd.store(gram, (top + 1, left), simd.load(gram, (top + 1, left)) + b)
    simd.store(gram, (top + 2, left), simd.load(gram, (top + 2, left)) + c)
    simd.store(gram, (top + 3, left), simd.load(gram, (top + 3, left)) + d)


@kernel
def add_sparse_gram(
    X: Rows,
    extra: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
    values: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Add the products of each row's non-zeros to `gram`. `columns` and `values` are scratch."""
    n_columns = X.origin.size
    for row in range(start, stop):
        if weights[row] == 0:
            continue
        count = copy_nonzeros(X, row, columns, values, 0)
        columns[count], values[count] = n_columns, 1.0
        for column in range(extra.shape[1]):
            count += 1
            columns[count], values[count] = n_columns + 1 + column, extra[row, column]
        for i in range(count + 1):
            factor, sums = weights[row] * values[i], gram[columns[i]]
            for j in range(i + 1):
                sums[columns[j]] += factor * values[j]


@kernel
def mirror(lower: np.ndarray, full: np.ndarray) -> None:
    """Set `full` to the symmetric matrix whose lower triangle begins `lower`."""
    for i in range(len(full)):
        for j in range(i + 1):
            full[i, j] = full[j, i] = lower[i, j]
