"""Sparse input: checked before anything follows its indices, then put in one form."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from fastml._runtime.pool import run_blocks


def check_sparse_structure(matrix: Any, name: str) -> None:
    """Raise ValueError if an index points outside the matrix. SciPy would follow it and crash."""
    if matrix.format == "csr" and _is_sound(matrix):
        return
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            copy.copy(matrix).check_format(full_check=True)  # it rebinds the arrays, so a copy
            if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # skipped above when nnz is 0
                raise ValueError("indptr must be a non-decreasing sequence")
        elif matrix.format == "coo":
            type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}. Build it anew.") from None


def _is_sound(csr: Any) -> bool:
    """Return whether a CSR matrix is as usual and in order. SciPy's check outlasts a prediction."""
    starts, columns = csr.indptr, csr.indices
    if not (
        csr.ndim == 2
        and starts.dtype == columns.dtype == np.int32
        and starts.shape == (csr.shape[0] + 1,)
        and columns.shape == csr.data.shape == (starts.item(-1),)
        and starts.item(0) == 0
        and columns.size
    ) or np.count_nonzero(starts[1:] < starts[:-1]):
        return False
    unsigned = columns.view(np.uint32)  # so a negative column is a huge one
    greatest = run_blocks(lambda start, stop: unsigned[start:stop].max(), columns.size, 0.05)
    return bool(max(greatest) < min(csr.shape[1], 2**31))


def canonical_csr(matrix: Any, sort: bool = True) -> Any:
    """Return a CSR matrix with sorted, distinct columns in each row, and int32 indices if they fit.

    Arrays are shared with `matrix` where they already have that form. It is never changed.
    `sort=False` leaves the columns as they are.
    """
    size = matrix.indptr.item(-1)
    index_type = np.int32 if max(size, *matrix.shape) < 2**31 else np.int64
    result = copy.copy(matrix)
    result.data = _packed(matrix.data[:size], matrix.dtype)
    result.indices = _packed(matrix.indices[:size], index_type)
    result.indptr = _packed(matrix.indptr, index_type)
    if sort:  # SciPy's own flags may be stale
        if _is_ascending(result.indptr, result.indices):
            result.has_canonical_format = True
        else:
            result = result.copy()
            result.has_sorted_indices = result.has_canonical_format = False
            result.sum_duplicates()
    return result


def _packed(values: np.ndarray, dtype: Any) -> np.ndarray:
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.aligned else values.copy()


def _is_ascending(starts: np.ndarray, columns: np.ndarray) -> bool:
    """Return whether the columns rise strictly within each row."""

    def rises(first: int, stop: int) -> bool:
        edges = starts[first : stop + 1]
        some = columns[edges.item(0) : edges.item(-1)]
        falls = np.empty(some.size + 1, bool)
        np.less_equal(some[1:], some[:-1], out=falls[1:-1])
        falls[edges - edges.item(0)] = False  # from one row to the next
        return not np.count_nonzero(falls)

    n_rows = len(starts) - 1
    return all(run_blocks(rises, n_rows, 2 + 0.1 * columns.size / max(n_rows, 1)))


def as_graph(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int) -> Any:
    """Return a CSR array or matrix, whichever scikit-learn is configured to return."""
    kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    index_type = np.int32 if len(data) < 2**31 else np.int64
    parts = data, indices.astype(index_type, copy=False), indptr.astype(index_type, copy=False)
    return kind(parts, shape=(len(indptr) - 1, n_columns))
