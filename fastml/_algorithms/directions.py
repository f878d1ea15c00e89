"""Scaling rows to unit length, for every method that goes by the cosine."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._kernels.directions.rows import scale_rows
from fastml._runtime.pool import run_blocks


def unit_rows(X: Any, n_spare: int = 0) -> tuple[Any, np.ndarray]:
    """Return a copy of X with rows of unit length, and the mask of the zero rows, which stay.

    X is dense or CSR. A dense copy has `n_spare` more columns, for the caller to fill.
    """
    if issparse(X):
        return _sparse_unit_rows(X)
    n_rows, width = X.shape
    unit, is_zero = np.empty((n_rows, width + n_spare), X.dtype), np.empty(n_rows, bool)

    def scale(start: int, stop: int) -> None:
        edges, part = width * np.arange(stop - start + 1), slice(start, stop)
        scale_rows(edges, X[part].ravel(), unit[part].ravel(), n_spare, is_zero[part])

    run_blocks(scale, n_rows, 3 + width / 2)
    return unit, is_zero


def _sparse_unit_rows(X: Any) -> tuple[Any, np.ndarray]:
    unit, is_zero = copy.copy(X), np.empty(X.shape[0], bool)
    unit.data = np.empty_like(X.data)

    def scale(start: int, stop: int) -> None:
        scale_rows(X.indptr[start : stop + 1], X.data, unit.data, 0, is_zero[start:stop])

    run_blocks(scale, X.shape[0], 3 + X.nnz / max(X.shape[0], 1) / 2)
    return unit, is_zero


def reduce_rows(operation: np.ufunc, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce the values of each row of a CSR matrix. An empty row gives zero."""
    is_filled = indptr[1:] > indptr[:-1]
    result = np.zeros((len(is_filled), *values.shape[1:]))
    result[is_filled] = operation.reduceat(values, indptr[:-1][is_filled])
    return result
