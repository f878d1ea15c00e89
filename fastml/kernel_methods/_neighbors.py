"""Nearest neighbours in a kernel's feature space."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import Kernel, count_rows, fit_kernel
from fastml._algorithms.kernel_methods.neighbors import from_euclidean, scan, self_values
from fastml._algorithms.neighbors import Nearest, votes
from fastml._protocol.ecosystem import ClassifierMixin
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.kernels import KERNEL_RULES, KernelEstimator
from fastml._protocol.parameters import CALLABLE, integer, one_of
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.targets import check_labels
from fastml.neighbors import NearestNeighbors

_NO_MATRIX = "A kernel matrix lacks the new rows' own values. Use a callable kernel."


class KernelNeighborsClassifier(ClassifierMixin, KernelEstimator):
    """Classify by a vote of the nearest rows, at the distance sqrt(k(x,x) - 2 k(x,z) + k(z,z)).

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    weights : {"uniform", "distance"}, default="uniform"
        Equal votes, or the inverse of the distance.
    kernel : {"linear", "poly", "rbf", "sigmoid"} or callable, default="rbf"
        As in `SVC`. A callable takes two sets of rows and returns the matrix of their values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or dot products. "auto" is 1 / n_features, and "scale" divides
        that by the variance of X.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels. A tied vote goes to the first.

    Examples
    --------
    >>> from fastml.kernel_methods import KernelNeighborsClassifier
    >>> model = KernelNeighborsClassifier(1, kernel="poly", degree=2)
    >>> model.fit([[0.5], [3]], ["small", "large"]).predict([[-3]]).tolist()
    ['large']
    """

    _rules = KERNEL_RULES | {
        "kernel": one_of("linear", "poly", "rbf", "sigmoid").advising({"precomputed": _NO_MATRIX})
        | CALLABLE,
        "n_neighbors": integer(1),
        "weights": one_of("uniform", "distance"),
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows and their labels."""
        X = self._check_rows(X, reset=True)
        self.classes_, self._codes_ = check_labels(y, count_rows(X))
        kernel = fit_kernel(self, X)
        self._kernel_ = kernel._asdict()
        if kernel.name in ("linear", "rbf"):
            self._search_ = search = NearestNeighbors()
            search.n_features_in_ = X.shape[1]
            search._build_index(X)  # its fit would scan the rows again
        else:
            self._rows_, self._self_values_ = self._kept_rows(X), self_values(kernel, X)
        return self

    @fitted
    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances to each row's nearest training rows, and their positions."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        self._rules["n_neighbors"].check("n_neighbors", k)
        kernel, X = Kernel(**self._kernel_), self._check_rows(X, reset=False)
        if kernel.name in ("linear", "rbf"):
            distances, rows = self._search_.kneighbors(X, k)
            return from_euclidean(kernel, distances), rows
        distances, rows = scan(kernel, X, self._rows_, self._self_values_, k)
        return distances, rows

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's share of the votes for each row."""
        self._rules["weights"].check("weights", self.weights)
        found, weights = Nearest(*self.kneighbors(X)), None
        if self.weights == "distance":  # relative to the nearest, so that a zero takes all weight
            distances, nearest = found.distances, found.distances[:, :1]
            ones = np.ones_like(distances)
            weights = np.divide(nearest, distances, out=ones, where=distances > 0).ravel()
        return votes.shares(found, weights, self._codes_, self.classes_.size, None)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes for each row."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def _check_state(self) -> None:
        require(self.classes_.ndim == 1, "classes_ is a vector")
        require_array("the labels", self._codes_, np.int32, None)
        require_indices("the labels", self._codes_, 0, self.classes_.size)
        n_rows = self._codes_.size
        if self._kernel_["name"] in ("linear", "rbf"):
            require(type(self._search_) is NearestNeighbors, "there is an index")
            require(self._search_.n_samples_fit_ == n_rows, "each indexed row has a label")
        else:
            self._rules["kernel"].check("the kernel", self._kernel_["name"])
            require_array("the rows' own values", self._self_values_, np.float64, n_rows)
            self._check_kernel("the rows", self._rows_, n_rows)
