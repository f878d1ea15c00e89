"""Scaling rows to unit length, for every method that goes by the cosine."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._kernels.directions.rows import scale_rows
from fastml._runtime.pool import run_blocks


def unit_rows(X: Any, appends_mask: bool = False) -> tuple[Any, np.ndarray]:
    """Return a copy of X with rows of unit length, and the mask of the zero rows, which stay.

    X is dense or CSR. With `appends_mask`, a dense copy has the mask as a last column. X need not
    have been scanned for NaN and infinity, which raise ValueError.
    """
    if issparse(X):
        return _sparse_unit_rows(X)
    (n_rows, width), n_spare = X.shape, int(appends_mask)
    unit, is_zero = np.empty((n_rows, width + n_spare), X.dtype), np.empty(n_rows, bool)

    def scale(start: int, stop: int) -> bool:
        edges, part = width * np.arange(stop - start + 1), slice(start, stop)
        return scale_rows(edges, X[part].ravel(), unit[part].ravel(), n_spare, is_zero[part])

    _require_finite(run_blocks(scale, n_rows, 4 + width / 4))
    return unit, is_zero


def _sparse_unit_rows(X: Any) -> tuple[Any, np.ndarray]:
    unit, is_zero = copy.copy(X), np.empty(X.shape[0], bool)
    unit.data = np.empty_like(X.data)

    def scale(start: int, stop: int) -> bool:
        return scale_rows(X.indptr[start : stop + 1], X.data, unit.data, 0, is_zero[start:stop])

    _require_finite(run_blocks(scale, X.shape[0], 4 + X.nnz / max(X.shape[0], 1) / 2))
    return unit, is_zero


def _require_finite(are_finite: list[bool]) -> None:
    if not all(are_finite):
        raise ValueError("Input X contains NaN or infinity. Drop those rows or fill them in.")


def reduce_rows(operation: np.ufunc, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce the values of each row of a CSR matrix. An empty row gives zero."""
    is_filled = indptr[1:] > indptr[:-1]
    result = np.zeros((len(is_filled), *values.shape[1:]))
    result[is_filled] = operation.reduceat(values, indptr[:-1][is_filled])
    return result
