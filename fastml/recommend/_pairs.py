"""Reads (user, item) pairs whose ids are of any type."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from fastml._protocol.tokens import as_column


def check_pairs(X: Any) -> tuple[Any, Any]:
    """Return the users and the items of a two-column frame, array or list, each in its own type."""
    if sparse.issparse(X):
        raise ValueError("X must hold (user, item) pairs, not be a sparse matrix.")
    columns: Iterable[Any]
    if not hasattr(X, "shape"):
        X = list(X)
        if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in X):
            raise ValueError("X must hold (user, item) pairs. Pass ratings as y.")
        columns, shape = zip(*X, strict=True), (len(X), 2)
    else:
        columns = (X[name] for name in X.columns) if hasattr(X, "columns") else X.T
        shape = X.shape
    if len(shape) != 2 or shape[0] == 0 or shape[1] != 2:
        raise ValueError(
            f"X must hold one or more (user, item) pairs; got the shape {shape}. Pass ratings as y."
        )
    users, items = (as_column(column, "A column of X") for column in columns)
    return users, items
