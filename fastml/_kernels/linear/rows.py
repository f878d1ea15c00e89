"""One view of dense and sparse rows, so that each kernel is written once for both.

The private functions take a field as an argument because Numba prunes a branch only when an
argument is None.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import inline

WIDTH = 8  # float64 lanes: one cache line
SPARE = simd.LANES
STREAMED = 512  # elements fetched ahead of a scan that pauses after each row


class Rows(NamedTuple):
    """A CSR matrix, or a flattened C array whose `indptr` and `indices` are None.

    `origin` has an element for each column. Dense rows are read relative to it.
    """

    indptr: Any
    indices: Any
    data: np.ndarray
    origin: np.ndarray


@inline
def span(X: Rows, row: int) -> tuple[int, int]:
    """Return the positions in `X.data` at which a row starts and stops."""
    return _span(X.indptr, X.origin.size, row)


@inline
def _span(indptr: Any, n_columns: int, row: int) -> Any:
    if indptr is None:
        return row * n_columns, (row + 1) * n_columns
    return np.int64(indptr[row]), np.int64(indptr[row + 1])


@inline
def entry(X: Rows, start: int, position: int) -> tuple[int, float]:
    """Return the column and the value at a position of the row that begins at `start`."""
    return _entry(X.indices, X.data, X.origin, start, position)


@inline
def _entry(indices: Any, data: np.ndarray, origin: np.ndarray, start: int, position: int) -> Any:
    if indices is None:
        return position - start, data[position] - origin[position - start]
    return np.int64(indices[position]), np.float64(data[position])


@inline
def dense_values(data: np.ndarray, origin: np.ndarray, start: int, column: int) -> Any:
    """Return `WIDTH` values of a dense row from `column` on."""
    values = simd.convert(simd.load(data, start + column, WIDTH), np.float64)
    return values - simd.load(origin, column, WIDTH)


@inline
def last_dense_values(data: np.ndarray, origin: np.ndarray, start: int, column: int) -> Any:
    """Return at most `WIDTH` values of a dense row from `column` on, then zeros."""
    left = origin.size - column
    values = simd.convert(simd.load_first(data, start + column, left, WIDTH), np.float64)
    return values - simd.load_first(origin, column, left, WIDTH)


@inline
def row_dot(X: Rows, row: int, vector: np.ndarray) -> float:
    """Return the product of a row with the first elements of `vector`."""
    start, stop = span(X, row)
    return _dot(X.indices, X.data, X.origin, start, stop, vector)


@inline
def _dot(indices: Any, data: Any, origin: Any, start: int, stop: int, vector: Any) -> float:
    if indices is None:
        whole = origin.size & -WIDTH
        rest = simd.load_first(vector, whole, origin.size - whole, WIDTH)
        sums = last_dense_values(data, origin, start, whole) * rest
        for column in range(0, whole, WIDTH):
            values = dense_values(data, origin, start, column)
            sums = simd.fma(values, simd.load(vector, column, WIDTH), sums)
        return simd.reduce_sum(sums)
    even = odd = 0.0
    for position in range(start, stop - 1, 2):
        even += data[position] * vector[indices[position]]
        odd += data[position + 1] * vector[indices[position + 1]]
    if (stop - start) & 1:
        even += data[stop - 1] * vector[indices[stop - 1]]
    return even + odd


@inline
def row_add(X: Rows, row: int, factor: float, vector: np.ndarray) -> None:
    """Add a multiple of a row to the first elements of `vector`."""
    start, stop = span(X, row)
    for position in range(start + _add_vectors(X.indices, X, start, factor, vector), stop):
        column, value = entry(X, start, position)
        vector[column] += factor * value


@inline
def _add_vectors(indices: Any, X: Rows, start: int, factor: float, vector: np.ndarray) -> int:
    """Add as much of the row as fills whole vectors, and return its length."""
    if indices is None:
        whole = X.origin.size & -WIDTH
        for column in range(0, whole, WIDTH):
            values = dense_values(X.data, X.origin, start, column)
            simd.store(vector, column, simd.fma(values, factor, simd.load(vector, column, WIDTH)))
        return whole
    return 0


@inline
def prefetch_row(X: Rows, row: int) -> None:
    """Start loading a row, or the head of a long one, for loops that visit rows in random order."""
    start, stop = span(X, row)
    for line in range(8):
        simd.prefetch(X.data, start + line * WIDTH)
    for position in range(start + 8 * WIDTH, min(stop, start + 32 * WIDTH), WIDTH):
        simd.prefetch(X.data, position)
    _prefetch_indices(X.indices, start, 4)


@inline
def prefetch_span(X: Rows, row: int) -> None:
    """Start loading what `prefetch_row` will need to find a row."""
    _prefetch_indices(X.indptr, row, 1)


@inline
def _prefetch_indices(indices: Any, start: int, n_lines: int) -> None:
    if indices is not None:
        for line in range(n_lines):
            simd.prefetch(indices, start + 2 * line * WIDTH)


@inline
def copy_nonzeros(X: Rows, row: int, columns: np.ndarray, values: np.ndarray, at: int) -> int:
    """Write a row's non-zero entries from position `at` on, and return where they end.

    The `SPARE` elements after them may be overwritten.
    """
    start, stop = span(X, row)
    return _copy_nonzeros(X.indices, X, start, stop, columns, values, at)


@inline
def _copy_nonzeros(
    indices: Any, X: Rows, start: int, stop: int, columns: Any, values: Any, at: int
) -> int:
    if indices is None:
        # Only the columns are compressed, which is one instruction; the few values follow them.
        end = at
        for first in range(0, stop - start, simd.LANES):
            simd.prefetch(X.data, start + first + STREAMED)
            simd.prefetch(X.data, start + first + STREAMED + WIDTH)
            left = stop - start - first
            read = simd.convert(simd.load_first(X.data, start + first, left), np.float64)
            kept = read != simd.load_first(X.origin, first, left)
            simd.store(columns, end, simd.compress(simd.iota() + first, kept))
            end += simd.count(kept)
        for position in range(at, end):
            values[position] = X.data[start + columns[position]] - X.origin[columns[position]]
        return end
    for position in range(start, stop):
        columns[at + position - start] = indices[position]
        values[at + position - start] = X.data[position]
    return at + stop - start
