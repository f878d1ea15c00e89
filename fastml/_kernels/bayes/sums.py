"""Weighted sums of each column within groups of rows."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import kernel

WIDTH = 8  # float64 lanes: one cache line


@kernel
def add_squares(
    X: np.ndarray,
    codes: Any,
    weights: np.ndarray,
    centres: np.ndarray,
    masses: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the rows' gaps from their groups' centres to sums[:, 0], and the squares to sums[:, 1].

    Row i has the weight weights[g, i] in group g or, given codes, weights[0, i] in group codes[i].
    `sums` is padded to a multiple of `WIDTH` columns.
    """
    n_features = X.shape[1]
    for row in range(len(X)):
        for place in range(len(weights)):
            weight = weights[place, row]
            if weight == 0:
                continue
            group = place if codes is None else np.int64(codes[row])
            masses[group] += weight
            for j in range(0, n_features, WIDTH):
                values = simd.load_first(X, (row, j), n_features - j, WIDTH)
                centre = simd.load_first(centres, (group, j), n_features - j, WIDTH)
                gaps = simd.convert(values, np.float64) - centre
                weighted, first, second = gaps * weight, (group, 0, j), (group, 1, j)
                simd.store(sums, first, simd.load(sums, first, WIDTH) + weighted)
                simd.store(sums, second, simd.fma(weighted, gaps, simd.load(sums, second, WIDTH)))


@kernel
def add_counts(
    indptr: Any,
    indices: Any,
    data: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    allowed: tuple[float, float],
    threshold: Any,
    start: int,
    stop: int,
    counts: np.ndarray,
) -> int:
    """Add weighted rows to counts[codes], a value counting as `value > threshold` if there is one.

    The rows are CSR, or a flattened C array if `indptr` and `indices` are None. Returns how many
    values lie outside the closed interval `allowed`.
    """
    n_features, n_refused = counts.shape[1], 0
    for row in range(start, stop):
        group, weight = codes[row], weights[row]
        first = row * n_features if indptr is None else np.int64(indptr[row])
        for i in range(n_features if indptr is None else indptr[row + 1] - first):
            value = np.float64(data[first + i])
            n_refused += not ((allowed[0] <= value) & (value <= allowed[1]))
            if threshold is not None:
                value = np.float64(value > threshold)
            counts[group, i if indices is None else np.int64(indices[first + i])] += weight * value
    return n_refused


@kernel
def repeats_a_column(indptr: np.ndarray, indices: np.ndarray, last_rows: np.ndarray) -> bool:
    """Return whether a CSR row stores a column twice. `last_rows` is a zero for each column."""
    n_repeats = 0
    for row in range(1, indptr.size):
        for entry in range(indptr[row - 1], indptr[row]):
            n_repeats += last_rows[indices[entry]] == row
            last_rows[indices[entry]] = row
    return n_repeats > 0
