"""Choosing how a kernel matrix is held."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._algorithms.directions import unit_rows
from fastml._algorithms.gram.base import Gram
from fastml._algorithms.gram.columns import shifted
from fastml._algorithms.gram.dense import DenseGram, direct_values
from fastml._algorithms.gram.function import Kernel
from fastml._algorithms.gram.sparse import SparseGram, direct_sparse_values, is_mostly_zero
from fastml._algorithms.gram.stored import StoredGram, count_rows
from fastml._algorithms.gram.tabulated import tabulate
from fastml._algorithms.latent.products import product
from fastml._runtime.memory import memory_limit

_FEW_ROWS = 3
_MANY_OUTPUTS = 200  # from here on, the product outweighs the kernel, and has a better routine
_BATCH_CELLS = 1 << 22
_COSTLY_ENTRY_NS = 0.8  # several times that of reading a stored value


def gram(kernel: Kernel, X: Any, Y: Any = None) -> Gram:
    """Return the kernel matrix of checked dense or CSR matrices. Y defaults to X.

    For a precomputed kernel X is the matrix itself.
    """
    if kernel.name == "precomputed":
        return StoredGram(X)
    X = _measured(kernel, X)
    Y = X if Y is None else _measured(kernel, Y)
    if kernel.name == "cosine":
        kernel = Kernel("linear")
    if not callable(kernel.name) and X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but the model's rows have {Y.shape[1]}.")
    if not kernel.is_compiled():
        return StoredGram(tabulate(kernel, X, Y))
    if X.shape[0] <= _FEW_ROWS:
        if not issparse(Y):
            return StoredGram(direct_values(kernel, X.toarray() if issparse(X) else X, Y))
        if (values := direct_sparse_values(kernel, X, Y)) is not None:
            return StoredGram(values)
    if issparse(X) or issparse(Y) or is_mostly_zero(kernel, X, Y):
        return SparseGram(kernel, X, Y)
    return DenseGram(kernel, X, Y)


def _measured(kernel: Kernel, X: Any) -> Any:
    """Return the rows that go into the kernel's formula."""
    if kernel.name == "cosine":
        return unit_rows(X)[0]
    X = shifted(X, kernel.origin)
    return X if kernel.unit == 1 else X.astype(np.float64) / kernel.unit


def is_worth_storing(matrix: Gram) -> bool:
    """Return whether many products repay that: its values are costly, and memory is ample."""
    n_bytes = 8 * matrix.shape[0] * matrix.shape[1]
    pays = matrix.entry_ns > _COSTLY_ENTRY_NS and n_bytes < memory_limit() / 8
    return pays and not isinstance(matrix, StoredGram)


def in_batches(X: Any, cells_per_row: int, answer: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Return `answer(X)`, from batches of rows that each need little scratch space."""
    n_rows, size = count_rows(X), max(_BATCH_CELLS // max(cells_per_row, 1), 256)
    if n_rows <= size:
        return answer(X)
    return np.concatenate([answer(X[start : start + size]) for start in range(0, n_rows, size)])


def expand(kernel: Kernel, X: Any, Y: Any, coefficients: np.ndarray) -> np.ndarray:
    """Return K(X, Y) @ coefficients, without storing much of K."""
    if len(coefficients) != (X.shape[1] if kernel.name == "precomputed" else count_rows(Y)):
        raise ValueError("The model's coefficients no longer match its rows. Fit it again.")
    weights = np.ascontiguousarray(coefficients.T, np.float64)
    if len(weights) == 0:
        return np.zeros((count_rows(X), *coefficients.shape[1:]))
    if coefficients.ndim == 2 and len(weights) > _MANY_OUTPUTS and count_rows(X) > _FEW_ROWS:
        return in_batches(
            X, len(coefficients), lambda A: product(gram(kernel, A, Y).matrix(), weights.T)
        )
    cells = 1 if kernel.is_compiled() else len(coefficients)
    return np.ascontiguousarray(
        in_batches(X, cells, lambda A: gram(kernel, A, Y).product(weights).T)
    )
