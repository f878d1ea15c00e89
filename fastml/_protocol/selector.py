"""The base of feature selectors."""

from typing import Any

from scipy import sparse
from sklearn.feature_selection import SelectorMixin

from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.sparse import check_sparse_structure


class Selector(SelectorMixin, Estimator):
    """Keeps the columns in the mask `support_`, with their dtypes and names."""

    support_: Any

    @fitted
    def transform(self, X: Any) -> Any:
        """Return the selected columns of X."""
        if sparse.issparse(X):
            check_sparse_structure(X, "X")
        return super().transform(X)

    @fitted
    def _get_support_mask(self) -> Any:
        return self.support_
