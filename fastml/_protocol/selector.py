"""The base of feature selectors."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin

from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.inputs import FLOATS, check_features
from fastml._protocol.sparse import check_sparse_structure


class Selector(SelectorMixin, Estimator):
    """Keeps the columns in the mask `support_`, with their dtypes and names."""

    support_: Any

    @fitted
    def transform(self, X: Any) -> Any:
        """Return the selected columns of X."""
        is_sparse = sparse.issparse(X)
        is_array = is_sparse or type(X) is np.ndarray
        if (X.dtype in FLOATS if is_array else self._becomes_floats(X)) and self.support_.any():
            X = check_features(self, X, reset=False, order=None, accept_sparse=True, sort=False)
            return self._take(X, np.flatnonzero(self.support_))
        if is_sparse:
            check_sparse_structure(X, "X")
        return super().transform(X)

    def _becomes_floats(self, X: Any) -> bool:
        """Return whether X is a frame that is to be returned as an array of floats."""
        output = vars(self).get("_sklearn_output_config", {}).get("transform")
        output = output or get_config()["transform_output"]
        if type(X).__name__ != "DataFrame" or output != "default":
            return False
        dtypes = set(getattr(X, "dtypes", ()))
        if dtypes and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in dtypes):
            return np.result_type(*dtypes) in FLOATS
        return set(map(repr, dtypes)) == {"Float64"}  # of polars

    def _take(self, X: Any, columns: np.ndarray) -> Any:
        return X[:, columns]

    @fitted
    def _get_support_mask(self) -> Any:
        return self.support_
