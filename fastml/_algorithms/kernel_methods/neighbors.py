"""Nearest rows by the distance in a kernel's feature space."""

from typing import Any

import numpy as np

from fastml._algorithms.gram import Kernel, count_rows, gram
from fastml._algorithms.neighbors import Index, Metric, Nearest, nearest

_BATCH = 512
_ROUNDING = 1e-13  # of a row's own value: a squared distance below this is that of a copy


def self_values(kernel: Kernel, X: Any) -> np.ndarray:
    """Return each row's kernel value with itself."""
    starts = range(0, count_rows(X), _BATCH)
    return np.concatenate([gram(kernel, X[at : at + _BATCH]).diagonal() for at in starts])


def from_euclidean(kernel: Kernel, distances: np.ndarray) -> np.ndarray:
    """Convert distances between rows, for the linear and RBF kernels, which keep their order."""
    if kernel.name == "linear":
        return distances
    return np.sqrt(-2 * np.expm1(-kernel.gamma * (distances / kernel.unit) ** 2))


def scan(kernel: Kernel, queries: Any, rows: Any, row_values: np.ndarray, k: int) -> Nearest:
    """Return each query's k nearest rows, given the rows' `self_values`."""
    index = Index(Metric("precomputed"), np.empty((row_values.size, 0)))
    size, parts = max(2**21 // row_values.size, 64), []
    for start in range(0, count_rows(queries), size):
        batch = queries[start : start + size]
        own, squares = self_values(kernel, batch)[:, None], gram(kernel, batch, rows).matrix()
        with np.errstate(over="ignore", invalid="ignore"):
            squares *= -2
            squares += row_values
            squares += own
            if not np.isfinite(squares.sum()):
                raise ValueError("The kernel's values overflow. Use StandardScaler on X.")
        found = nearest(index, np.maximum(squares, 0, out=squares), k)
        is_apart = found.distances > _ROUNDING * abs(own)
        parts.append((np.sqrt(found.distances) * is_apart, found.rows))
    return Nearest(*map(np.concatenate, zip(*parts, strict=True)))
