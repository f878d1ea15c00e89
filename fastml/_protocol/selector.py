"""The base of feature selectors."""

from typing import Any

import numpy as np
from scipy import sparse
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
        if (is_sparse or type(X) is np.ndarray) and X.dtype in FLOATS and self.support_.any():
            X = check_features(self, X, reset=False, order=None, accept_sparse=True, sort=False)
            return X[:, np.flatnonzero(self.support_)]
        if is_sparse:
            check_sparse_structure(X, "X")
        return super().transform(X)

    @fitted
    def _get_support_mask(self) -> Any:
        return self.support_
