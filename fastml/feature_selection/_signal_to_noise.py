"""A score for univariate selection."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.relevance import class_signal_to_noise, numeric_signal_to_noise
from fastml._protocol.inputs import check_matrix
from fastml._protocol.parameters import one_of
from fastml._protocol.targets import check_labels, check_targets


def signal_to_noise(X: Any, y: Any, *, target: str = "auto") -> np.ndarray:
    """Score each column by how far its signal about y stands above its noise.

    For two classes this is ``|mean_1 - mean_2| / (std_1 + std_2)``, and for more, the best such
    ratio of one class against the rest. For a numeric target it is the standard deviation of the
    column's fitted line over that of its residuals, ``|r| / sqrt(1 - r**2)``. A constant column
    scores 0, and one without noise, infinity.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The columns to score.
    y : array-like of shape (n_samples,)
        Class labels, or numbers.
    target : {"auto", "classes", "numeric"}, default="auto"
        How to read y. "auto" takes numbers for classes if they are whole, and there are at most
        two of them, or at most 100 with five rows each on average.

    Returns
    -------
    ndarray of shape (n_features,)

    Examples
    --------
    >>> from sklearn.feature_selection import SelectKBest
    >>> from fastml.feature_selection import signal_to_noise
    >>> X, y = [[0, 1], [2, 5], [6, 2], [8, 6]], ["a", "a", "b", "b"]
    >>> SelectKBest(signal_to_noise, k=1).fit(X, y).scores_
    array([3.  , 0.25])
    """
    one_of("auto", "classes", "numeric").check("target", target)
    X = check_matrix(X, "X", accept_sparse=True, min_rows=2)
    if target == "numeric" or (target == "auto" and _looks_numeric(y)):
        return numeric_signal_to_noise(X, check_targets(y, X.shape[0]))
    classes, codes = check_labels(y, X.shape[0])
    if len(classes) < 2:
        raise ValueError("signal_to_noise needs at least 2 classes, but y has only one class.")
    return class_signal_to_noise(X, codes, len(classes))


def _looks_numeric(y: Any) -> bool:
    values = np.asarray(y)
    if values.dtype == object:  # numbers too, as scikit-learn's selectors may pass them
        values = np.array(values.tolist())
    if values.dtype.kind not in "iuf":
        return False
    distinct = np.unique(values)
    return len(distinct) > max(min(100, len(values) / 5), 2) or (distinct != distinct.round()).any()
