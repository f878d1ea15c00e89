"""The base class of the estimators that take a kernel function."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import Estimator
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import (
    CALLABLE,
    NONE,
    POSITIVE,
    Rule,
    instance,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require, require_array, require_csr

_NAMES = "linear", "poly", "rbf", "sigmoid", "precomputed"
_FURTHER_NAMES = "polynomial", "cosine", "laplacian", "chi2", "additive_chi2"

# scikit-learn has two conventions: that of its SVMs, and that of `pairwise_kernels`.
KERNEL_RULES: dict[str, Rule] = {
    "kernel": one_of(*_NAMES) | CALLABLE,
    "degree": integer(0),
    "gamma": one_of("scale", "auto") | real(0),
    "coef0": real(),
}
PAIRWISE_RULES: dict[str, Rule] = {
    "kernel": one_of(*_NAMES, *_FURTHER_NAMES) | CALLABLE,
    "degree": real(0),
    "gamma": real(0) | NONE,
    "coef0": real(),
    "kernel_params": instance("a dict", dict) | NONE,
}


class KernelEstimator(Estimator):
    """An estimator with a parameter `kernel`. `_kernel_` holds the fields of the fitted one."""

    kernel: Any
    _kernel_: dict[str, Any]
    _normals_: np.ndarray | None = None  # of a linear kernel; format 1 has them only in KernelRidge

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel not in ("precomputed", "chi2", "additive_chi2")
        return tags

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        """Check X as `check_features` does, or as a kernel matrix, or as objects for a callable."""
        kernel = self.kernel if reset else self._kernel_["name"]
        if kernel == "precomputed":
            return _check_precomputed(self, X, reset)
        if callable(kernel) and not _is_table(X):
            if len(X) == 0:
                raise ValueError("X has 0 samples, while a minimum of 1 is required.")
            return X if isinstance(X, list) else np.asarray(X)
        rows = check_features(self, X, reset=reset, accept_sparse=True)
        if callable(kernel) and not sparse.issparse(X) and np.asarray(X).dtype.kind in "iu":
            return np.asarray(X, np.int64, order="C")  # the function may look them up as indices
        return rows

    def _kept_rows(self, X: Any, rows: np.ndarray | None = None) -> Any:
        """Return a copy of some checked rows, or all, to compare new rows with."""
        if self.kernel == "precomputed":
            return np.empty((0, 0))
        if isinstance(X, list):
            return X.copy() if rows is None else [X[row] for row in rows]
        X = X.copy() if rows is None else X[rows]
        return X.astype(np.float64, copy=False) if X.dtype.kind == "f" else X

    def _check_kernel(self, name: str, rows: Any, n_rows: int) -> None:
        """For `_check_state`: require a fitted kernel, and the kept rows that it is applied to."""
        kernel = self._kernel_
        _require_fields(kernel)
        if callable(kernel["name"]):
            count = len(rows) if isinstance(rows, list) else rows.shape[0]
            require(count == n_rows, f"{name} has {n_rows} rows")
            return
        n_features = self.n_features_in_
        require(isinstance(n_features, Integral), "n_features_in_ is an integer")
        if kernel["origin"] is not None:
            require_array("the kernel's origin", kernel["origin"], np.float64, n_features)
        if kernel["name"] == "precomputed":
            return
        if sparse.issparse(rows):
            require_csr(name, rows, n_rows, n_features)
        else:
            require_array(name, rows, (np.float64, np.float32), n_rows, n_features)

    def _check_normals(self, n_outputs: int) -> None:
        """For `_check_state`: require the features' weights in each output, or None."""
        if self._normals_ is not None:
            shape = n_outputs, self.n_features_in_
            require_array("the features' weights", self._normals_, np.float64, *shape)


def _require_fields(kernel: Mapping[str, Any]) -> None:
    rules = {
        "name": PAIRWISE_RULES["kernel"],
        "gamma": real(0),
        "degree": real(0),
        "coef0": real(),
        "params": PAIRWISE_RULES["kernel_params"],
    }
    require(kernel.keys() == {*rules, "origin"}, "the kernel has all its fields")
    for field, rule in rules.items():
        rule.check(f"the kernel's {field}", kernel[field])
    if kernel["params"] is not None and not callable(kernel["name"]):
        POSITIVE.check("the kernel's unit", kernel["params"]["unit"])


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
