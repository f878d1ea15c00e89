"""Scaling rows to unit length, for every method that goes by the cosine."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._kernels.directions.sparse import scale_sparse_rows
from fastml._runtime.pool import run_blocks


def unit_rows(X: Any, out: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
    """Return a copy of X with rows of unit length, and the mask of the zero rows, which stay.

    X is dense or CSR. A dense copy is made in `out`, if that is given.
    """
    if issparse(X):
        return _sparse_unit_rows(X)
    unit, is_zero = np.empty_like(X) if out is None else out, np.zeros(len(X), bool)

    def scale(start: int, stop: int) -> None:
        block, scaled = X[start:stop], unit[start:stop]
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))
        is_extreme = (lengths < 1e-30) | (lengths > 1e30)
        np.divide(block, np.where(is_extreme, 1, lengths)[:, None].astype(X.dtype), out=scaled)
        if is_extreme.any():  # their squares may have left the range of floats
            rows = block[is_extreme].astype(np.float64)
            peaks = abs(rows).max(axis=1, keepdims=True)
            rows /= _or_one(peaks)
            scaled[is_extreme] = rows / _or_one(np.linalg.norm(rows, axis=1, keepdims=True))
            is_zero[start:stop][is_extreme] = peaks[:, 0] == 0

    run_blocks(scale, len(X), X.shape[1])
    return unit, is_zero


def _sparse_unit_rows(X: Any) -> tuple[Any, np.ndarray]:
    unit, is_zero = copy.copy(X), np.empty(X.shape[0], bool)
    unit.data = np.empty_like(X.data)

    def scale(start: int, stop: int) -> None:
        scale_sparse_rows(X.indptr[start : stop + 1], X.data, unit.data, is_zero[start:stop])

    run_blocks(scale, X.shape[0], 3 + X.nnz / max(X.shape[0], 1) / 2)
    return unit, is_zero


def _or_one(divisors: np.ndarray) -> np.ndarray:
    return np.where(divisors > 0, divisors, 1)


def reduce_rows(operation: np.ufunc, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce the values of each row of a CSR matrix. An empty row gives zero."""
    is_filled = indptr[1:] > indptr[:-1]
    result = np.zeros((len(is_filled), *values.shape[1:]))
    result[is_filled] = operation.reduceat(values, indptr[:-1][is_filled])
    return result
