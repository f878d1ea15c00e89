"""Classical scaling, and what all maps of a full matrix of distances share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.kernel_methods.components import Spectrum
from fastml._algorithms.kernel_methods.linear import linear_axes
from fastml._algorithms.manifold.scaling import classical_spectrum, require_squarable
from fastml._algorithms.neighbors import Metric, build_index, distances_to
from fastml._protocol.distances import METRIC, METRIC_PARAMS, check_metric
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import Estimator, fitting
from fastml._protocol.inputs import FLOAT64, check_features
from fastml._protocol.parameters import Rule, integer
from fastml._protocol.state import require
from fastml._runtime.memory import require_memory

SCALING_RULES = {"n_components": integer(1), "metric": METRIC, "metric_params": METRIC_PARAMS}


class DistanceMap(Estimator):
    """A map whose distances imitate those between the rows."""

    n_components: int
    metric: Any
    metric_params: dict[str, Any] | None
    embedding_: np.ndarray

    def _metric(self) -> str:
        return self.metric

    def _measure(self, X: Any, n_matrices: int) -> np.ndarray:
        """Set `dissimilarity_matrix_`, if there is room for so many like it. Return checked X."""
        X = check_features(self, X, reset=True, dtypes=FLOAT64)
        what, advice = f"Scaling {len(X):,} rows", "Map a sample, or use PCA or TSNE."
        require_memory(8 * n_matrices * len(X) ** 2, what, advice)
        metric = Metric(*check_metric(X, self._metric(), 2, self.metric_params))
        if metric.name != "precomputed":
            self.dissimilarity_matrix_ = distances_to(build_index(X, metric), None)
        elif X.min() < 0:
            raise ValueError("Negative values in data: a precomputed X must hold distances.")
        elif abs(X - X.T).max() > 1e-6 * X.max():
            raise ValueError("A precomputed X must be symmetric. Pass (X + X.T) / 2.")
        else:
            self.dissimilarity_matrix_ = X
        require_squarable(self.dissimilarity_matrix_)
        return X

    def _classical(self, X: np.ndarray) -> Spectrum:
        """Return the eigenvalues of classical scaling, and its map."""
        k = int(self.n_components)
        if k > len(X):
            raise ValueError(f"n_components={k} is more than n_samples={len(X)}. Ask for fewer.")
        if self._metric() == "euclidean" and k <= X.shape[1] <= len(X) / 10:
            values, vectors, _ = linear_axes(X, k)[0]
        else:
            values, vectors, _ = classical_spectrum(self.dissimilarity_matrix_, k)
        return Spectrum(values, vectors * np.sqrt(values))

    def _check_state(self) -> None:
        require(np.ndim(self.embedding_) == 2, "embedding_ is a matrix")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric() == "precomputed"
        return tags


class ClassicalMDS(DistanceMap):
    """The map whose inner products best match those that the distances imply (Torgerson, 1952).

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    metric : str, default="euclidean"
        A metric of `NearestNeighbors`, or "precomputed".
    metric_params : dict, default=None
        Its parameters.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray of shape (n_components,)
        The sum of squares of each coordinate.
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)

    Examples
    --------
    >>> from fastml.manifold import ClassicalMDS
    >>> miles = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(miles).round(2).ravel()
    array([-2., -1.,  3.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = SCALING_RULES

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.metric_params = metric_params

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Map the rows of X. y is not used."""
        self.eigenvalues_, self.embedding_, _ = self._classical(self._measure(X, 2))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map the rows of X, and return `embedding_`."""
        return self.fit(X).embedding_
