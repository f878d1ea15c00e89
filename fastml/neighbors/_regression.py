"""Regressors that average the neighbours' targets."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.neighbors import Nearest, Within
from fastml._algorithms.neighbors.votes import means
from fastml._protocol.ecosystem import MultiOutputMixin, RegressorMixin
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.state import require_array
from fastml._protocol.targets import check_targets
from fastml.neighbors._base import (
    NEAREST_RULES,
    RADIUS_RULES,
    IndexedEstimator,
    NearestEstimator,
    RadiusEstimator,
)
from fastml.neighbors._votes import WEIGHTS, neighbor_weights


class _Regressor(RegressorMixin, MultiOutputMixin, IndexedEstimator):
    weights: Any

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X and keep their targets, of one output or several."""
        X = self._check_rows(X)
        self._targets_ = check_targets(y, X.shape[0], multi_output=True).copy()
        self._build_index(X)
        return self

    def _average(self, found: Nearest | Within) -> np.ndarray:
        targets = self._targets_
        table = means(
            found, neighbor_weights(self.weights, found), targets.reshape(len(targets), -1)
        )
        return table.reshape(len(table), *targets.shape[1:])

    def _check_state(self) -> None:
        super()._check_state()
        outputs = [None] * (np.ndim(self._targets_) > 1)
        require_array("targets", self._targets_, np.float64, self.n_samples_fit_, *outputs)


class KNeighborsRegressor(_Regressor, NearestEstimator):
    """Predict the mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal, the inverse of the distance, or a function from distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, eps, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 10, 20, 30]).predict([[1.4]])
    array([15.])
    """

    _rules = NEAREST_RULES | {"weights": WEIGHTS}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.eps = eps
        self.boxsize = boxsize

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's target. X=None predicts each training row from the others."""
        return self._average(self._nearest(X))


class RadiusNeighborsRegressor(_Regressor, RadiusEstimator):
    """Predict the mean target of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        The distance within which rows are neighbours.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal, the inverse of the distance, or a function from distances to weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.0).fit([[0], [1], [2], [3]], [0, 10, 20, 30]).predict([[2]])
    array([20.])
    """

    _rules = RADIUS_RULES | {"weights": WEIGHTS}

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        boxsize: Any = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.boxsize = boxsize

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's target, or NaN with a warning if it has no neighbours."""
        found = self._within(X)
        if not np.diff(found.edges).all():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return self._average(found)
