"""Checks shared by the estimators that take a kernel function."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import CALLABLE, Rule, integer, one_of, real
from fastml._protocol.state import require, require_array, require_csr

KERNEL_RULES: Mapping[str, Rule] = {
    "kernel": one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | CALLABLE,
    "degree": integer(0),
    "gamma": one_of("scale", "auto") | real(0),
    "coef0": real(),
}


def check_kernel_input(estimator: Any, X: Any, kernel: Any, *, reset: bool) -> Any:
    """Check X as `check_features` does, or as a kernel matrix, or as objects for a callable."""
    if kernel == "precomputed":
        return _check_precomputed(estimator, X, reset)
    if callable(kernel) and not _is_table(X):
        if len(X) == 0:
            raise ValueError("X has 0 samples, while a minimum of 1 is required.")
        return X if isinstance(X, list) else np.asarray(X)
    return check_features(estimator, X, reset=reset, accept_sparse=True)


def _check_precomputed(estimator: Any, X: Any, reset: bool) -> np.ndarray:
    if sparse.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Use X.toarray().")
    try:
        X = check_features(estimator, X, reset=reset)
    except ValueError as error:
        if "is expecting" in str(error):
            advice = "A precomputed kernel needs a column for each training row."
            raise ValueError(f"{error} {advice}") from None
        raise
    if reset and X.shape[0] != X.shape[1]:
        raise ValueError(
            "A precomputed kernel must be a square matrix of the values between all training "
            f"rows; X has the shape {X.shape}."
        )
    return X


def _is_table(X: Any) -> bool:
    try:
        return sparse.issparse(X) or np.asarray(X, np.float64).ndim == 2
    except (TypeError, ValueError):
        return False


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Return a copy of some rows of a checked input, in float64 if they are floats."""
    if isinstance(X, list):
        return [X[row] for row in rows]
    return X[rows].astype(np.float64, copy=False) if X.dtype.kind == "f" else X[rows]


def require_kernel(kernel: Mapping[str, Any], name: str, rows: Any, shape: tuple[int, Any]) -> None:
    """For `_check_state`: require a fitted kernel, and the stored rows that it is applied to."""
    require(kernel.keys() == {"name", "gamma", "degree", "coef0"}, "the kernel has four fields")
    require(KERNEL_RULES["kernel"].accepts(kernel["name"]), "the kernel is a known one")
    require(isinstance(kernel["degree"], Integral), "degree is an integer")
    require(0 <= kernel["degree"] < 2**63, "degree is not negative")
    require(all(isinstance(kernel[key], Real) for key in ("gamma", "coef0")), "gamma is a number")
    if callable(kernel["name"]) or kernel["name"] == "precomputed":
        return
    require(isinstance(shape[1], Integral), "n_features_in_ is an integer")
    if sparse.issparse(rows):
        require_csr(name, rows, *shape)
    else:
        require_array(name, rows, np.float64, *shape)
