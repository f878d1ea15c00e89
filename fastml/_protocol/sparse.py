"""Sparse input: checked before anything follows its indices, then put in one form."""

import copy
from typing import Any

import numpy as np


def check_sparse_structure(matrix: Any, name: str) -> None:
    """Raise ValueError if an index points outside the matrix. SciPy would follow it and crash."""
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            copy.copy(matrix).check_format(full_check=True)  # it rebinds the arrays, so a copy
            if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # skipped above when nnz is 0
                raise ValueError("indptr must be a non-decreasing sequence")
        elif matrix.format == "coo":
            type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}. Build it anew.") from None


def canonical_csr(matrix: Any, sort: bool = True) -> Any:
    """Return a CSR matrix with sorted, distinct columns in each row, and int32 indices if they fit.

    Arrays are shared with `matrix` where they already have that form. It is never changed.
    `sort=False` leaves the columns as they are.
    """
    index_type = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    result = type(matrix)(matrix.shape, dtype=matrix.dtype)  # trusts none of the cached flags
    result.data = np.require(matrix.data[: matrix.nnz], requirements=("C", "A"))
    result.indices = np.require(matrix.indices[: matrix.nnz], index_type, ("C", "A"))
    result.indptr = np.require(matrix.indptr, index_type, ("C", "A"))
    if sort and not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result
