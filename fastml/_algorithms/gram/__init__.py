"""Kernel evaluation, for every kernel method.

`gram(kernel, X, Y)` stands for the matrix of kernel values between the rows of X and of Y. It can
be formed, whole or in rows, or multiplied by coefficients without ever being stored.
"""

from typing import Any

from scipy.sparse import issparse

from fastml._algorithms.gram.base import Gram, Groups
from fastml._algorithms.gram.dense import DenseGram, direct_values
from fastml._algorithms.gram.function import Kernel, far_origin, fit_kernel, shifted
from fastml._algorithms.gram.sparse import SparseGram, is_mostly_zero
from fastml._algorithms.gram.stored import StoredGram, call_kernel, count_rows

__all__ = [
    "Gram",
    "Groups",
    "Kernel",
    "StoredGram",
    "count_rows",
    "far_origin",
    "fit_kernel",
    "gram",
    "shifted",
]

_FEW_ROWS = 3


def gram(kernel: Kernel, X: Any, Y: Any = None) -> Gram:
    """Return the kernel matrix of checked dense or CSR matrices. Y defaults to X.

    For a precomputed kernel X is the matrix itself.
    """
    Y = X if Y is None else Y
    if kernel.name == "precomputed":
        return StoredGram(X)
    if callable(kernel.name):
        return StoredGram(call_kernel(kernel.name, X, Y))
    if issparse(X) or issparse(Y) or is_mostly_zero(kernel, X, Y):
        return SparseGram(kernel, X, Y)
    if len(X) <= _FEW_ROWS:
        return StoredGram(direct_values(kernel, X, Y))
    return DenseGram(kernel, X, Y)
