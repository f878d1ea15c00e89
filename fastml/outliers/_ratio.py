"""Outliers by the ratio of neighbour distances."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._protocol.distances import METRIC, METRIC_PARAMS, POWER
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import N_JOBS, POSITIVE, integer, one_of
from fastml._protocol.state import require, require_array
from fastml.neighbors import NearestNeighbors
from fastml.outliers._detector import SHARE, Detector


def _row_means(lengths: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # as from a row that marks gaps with the greatest float
        return lengths.mean(axis=1)


class OutliernessRatio(Detector):
    """Flag rows that are much farther from their neighbours than those are from their own.

    The ratio is a row's mean distance to its k nearest training rows, over the mean of the same
    figure for those rows. It is near 1 inside a cluster of any density. A row that equals a
    training row is taken to be that row, which is not its own neighbour.

    Parameters
    ----------
    n_neighbors : int, default=20
        The number of neighbours, k.
    threshold : float, default=2.0
        The ratio above which a row is an outlier.
    contamination : "auto" or float, default="auto"
        The share of training rows that are outliers, in place of `threshold`.
    metric : str, default="minkowski"
        A metric of `fastml.neighbors`.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        For the Minkowski metric, "p" and the features' weights "w".
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    outlierness_ : ndarray of shape (n_samples,)
        The ratio of each training row.
    n_neighbors_ : int
        The number of neighbours used, which is less than the number of rows.
    offset_ : float
        The score below which a row is an outlier.

    Examples
    --------
    >>> from fastml.outliers import OutliernessRatio
    >>> OutliernessRatio(1).fit([[0.0], [1.0], [2.0], [9.0]]).outlierness_.round(3)
    array([1., 1., 1., 7.])
    """

    _rules: ClassVar = {
        "n_neighbors": integer(1),
        "threshold": POSITIVE,
        "contamination": one_of("auto") | SHARE,
        "metric": METRIC,
        "p": POWER,
        "metric_params": METRIC_PARAMS,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        threshold: float = 2.0,
        contamination: float | str = "auto",
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.threshold = threshold
        self.contamination = contamination
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X and score each."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        self.n_neighbors_ = min(int(self.n_neighbors), X.shape[0] - 1)
        if self.n_neighbors_ < self.n_neighbors:
            warn(f"X has only {X.shape[0]} rows, so n_neighbors is cut to {self.n_neighbors_}.")
        search = NearestNeighbors(metric=self.metric, p=self.p, metric_params=self.metric_params)
        self._search_ = search.fit(X)
        distances, rows = search.kneighbors(None, self.n_neighbors_)
        self._spacings_ = _row_means(distances)
        # Among copies the ratio would be 0 / 0. The floor makes it 1, at any scale.
        self._floor_ = 1e-12 * float(self._spacings_.min(initial=1, where=self._spacings_ > 0))
        self.outlierness_ = self._ratios(self._spacings_, rows)
        self.offset_ = -float(self.threshold)
        if not isinstance(self.contamination, str):
            self.offset_ = float(np.quantile(-self.outlierness_, self.contamination))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Return -1 for each outlier among the rows of X, and 1 for the others."""
        return self._verdicts(-self.fit(X).outlierness_)

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the ratio of each row."""
        X = check_features(self, X, reset=False, accept_sparse=True)
        distances, rows = self._search_.kneighbors(X, self.n_neighbors_ + 1)
        is_known = distances[:, :1] == 0
        distances, rows = (np.where(is_known, a[:, 1:], a[:, :-1]) for a in (distances, rows))
        return -self._ratios(_row_means(distances), rows)

    def _ratios(self, spacings: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        theirs = _row_means(self._spacings_.take(neighbors))
        floors = np.where(theirs == 0, self._floor_, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(spacings < np.inf, (spacings + floors) / (theirs + floors), np.inf)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self._search_, NearestNeighbors), "the model holds its neighbours")
        require_array("spacings", self._spacings_, np.float64, self._search_.n_samples_fit_)
        require(0 < self.n_neighbors_ < self._spacings_.size, "there are enough neighbours")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
