"""The places and scales of a table's columns, which decide how many digits its products keep."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import distant_origin, shift_columns

_SAMPLE = 64


def sample_rows(X: Any) -> Any:
    """Return a few evenly spaced rows."""
    return X[:: max(X.shape[0] // _SAMPLE, 1)]


def far_origin(X: Any) -> np.ndarray:
    """Return a point among the rows in the columns that lie far from zero, and zero in the rest."""
    return distant_origin(X, np.ones(X.shape[0])) if X.shape[0] else np.zeros(X.shape[1])


def shifted(X: Any, origin: np.ndarray | None) -> Any:
    """Return X - origin, which is X itself if the origin is zero or None."""
    if origin is None or not origin.any():
        return X
    return shift_columns(X, origin) if sparse.issparse(X) else X - origin


def divided(X: Any, divisors: np.ndarray) -> Any:
    """Return a dense or CSR matrix with each column divided by its number."""
    if not sparse.issparse(X):
        return X / divisors
    return sparse.csr_array((X.data / divisors[X.indices], X.indices, X.indptr), X.shape)


@np.errstate(over="ignore", invalid="ignore")
def column_moments(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean, and its mean square."""
    if sparse.issparse(X):
        values = X.data.astype(np.float64, copy=False)
        sums, squares = (np.bincount(X.indices, x, X.shape[1]) for x in (values, values**2))
    else:
        sums, squares = X.sum(axis=0, dtype=float), np.einsum("ij,ij->j", X, X, dtype=float)
    return sums / X.shape[0], squares / X.shape[0]


@np.errstate(over="ignore", invalid="ignore")
def column_variances(X: Any) -> np.ndarray:
    """Return them roughly, and zero for constant columns. X is shifted by its `far_origin`."""
    means, squares = column_moments(X)
    variances = squares - means**2
    return np.where(variances <= 1e-12 * squares, 0, variances)
