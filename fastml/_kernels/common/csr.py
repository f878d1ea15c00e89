"""Sparse matrices as kernels take them."""

from typing import Any, NamedTuple

import numpy as np


class Csr(NamedTuple):
    """Row i holds data[indptr[i]:indptr[i + 1]], in the sorted, distinct columns of `indices`."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


def csr_parts(matrix: Any) -> Csr:
    """Return the arrays of a checked SciPy CSR matrix, without copying."""
    return Csr(matrix.indptr, matrix.indices, matrix.data)
