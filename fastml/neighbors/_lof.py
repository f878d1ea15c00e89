"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.neighbors import Nearest
from fastml._algorithms.neighbors.votes import means
from fastml._protocol.ecosystem import OutlierMixin, available_if
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import BOOLEAN, one_of, real
from fastml._protocol.state import require, require_array
from fastml.neighbors._base import COUNT, NEAREST_RULES, NearestEstimator


def _judges_new_rows(model: "LocalOutlierFactor") -> bool:
    if not model.novelty:
        raise AttributeError(
            "Judging new rows needs novelty=True. For the training rows, use fit_predict or "
            "negative_outlier_factor_."
        )
    return True


def _judges_training_rows(model: "LocalOutlierFactor") -> bool:
    if model.novelty:
        raise AttributeError("fit_predict judges the training rows, which needs novelty=False.")
    return True


class LocalOutlierFactor(OutlierMixin, NearestEstimator):
    """Flag rows whose surroundings are much emptier than their neighbours'.

    Parameters
    ----------
    n_neighbors : int, default=20
        The number of neighbours.
    contamination : "auto" or float, default="auto"
        The share of training rows that are outliers. "auto" flags factors above 1.5.
    novelty : bool, default=False
        Whether to judge new rows, with `predict`, or the training rows, with `fit_predict`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, eps, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Near -1 for an ordinary training row, and lower for an outlier.
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        The number of neighbours used, which is less than the number of rows.
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0.0], [0.2], [0.3], [9.0]])
    array([ 1,  1,  1, -1])
    """

    _rules = NEAREST_RULES | {
        "n_neighbors": COUNT,
        "contamination": one_of("auto") | real(0, 0.5, "(]"),
        "novelty": BOOLEAN,
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.eps = eps
        self.boxsize = boxsize

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X and score each."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        self._build_index(X)
        if self.n_neighbors > (n_rows := X.shape[0]):
            warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({n_rows}), so {n_rows - 1} are used."
            )
        self.n_neighbors_ = min(int(self.n_neighbors), n_rows - 1)
        found = self._nearest(None, self.n_neighbors_)
        self._radii_ = found.distances[:, -1].copy()
        # Duplicates would be infinitely dense. The floor shrinks with data of a tiny scale.
        with np.errstate(over="ignore"):
            self._least_reach_ = 1e-10 * min(float(self._radii_.mean()) or 1.0, 1.0)
        reach = self._mean_reach(found)
        self._densities_ = 1 / reach
        scores = self._scores(found, reach)
        has_copies = self._radii_.min() <= self._least_reach_
        if has_copies and scores.min() < -1e7 and not self.novelty:
            warn(
                "Duplicate values: more than n_neighbors rows are equal, so their density is "
                "infinite and the rows beside them get huge factors. Raise n_neighbors above the "
                "number of copies, or drop them."
            )
        with np.errstate(over="ignore"):
            self.negative_outlier_factor_ = scores.astype(X.dtype, copy=False)
        self.offset_ = -1.5
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.quantile(self.negative_outlier_factor_, self.contamination))
        return self

    def _mean_reach(self, found: Nearest) -> np.ndarray:
        """Return the mean reachability distance. Overwrites the distances."""
        reach = np.maximum(found.distances, self._radii_[found.rows], out=found.distances)
        with np.errstate(over="ignore"):
            return reach.mean(axis=1) + self._least_reach_

    def _scores(self, found: Nearest, reach: np.ndarray) -> np.ndarray:
        densities = means(found, None, self._densities_[:, None]).ravel()
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(reach < np.inf, -densities * reach, -np.inf)

    def _training_labels(self) -> np.ndarray:
        return np.where(self.negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_judges_training_rows)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return -1 for each outlier among the rows of X, and 1 for the others."""
        return self.fit(X)._training_labels()

    @available_if(_judges_new_rows)
    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negative outlier factor of each new row."""
        found = self._nearest(X, self.n_neighbors_)
        scores = self._scores(found, self._mean_reach(found))
        return scores.astype(self.negative_outlier_factor_.dtype, copy=False)

    @available_if(_judges_new_rows)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    @available_if(_judges_new_rows)
    @fitted
    def predict(self, X: Any = None) -> np.ndarray:
        """Return -1 for each outlier among new rows, and 1 for the others."""
        return (
            self._training_labels() if X is None else np.where(self.decision_function(X) < 0, -1, 1)
        )

    def _check_state(self) -> None:
        super()._check_state()
        require(0 < self.n_neighbors_ < self.n_samples_fit_, "there are enough neighbours")
        require_array("radii", self._radii_, np.float64, self.n_samples_fit_)
        require_array("densities", self._densities_, np.float64, self.n_samples_fit_)
