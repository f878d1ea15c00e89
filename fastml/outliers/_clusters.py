"""Outliers by their place among clusters."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.kmeans.rows import Rows
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features, laid_out
from fastml._protocol.parameters import N_JOBS, RANDOM_STATE, draw_seed, integer, one_of
from fastml._protocol.state import require
from fastml.cluster import KMeans
from fastml.mixture import GaussianMixture
from fastml.outliers._detector import SHARE, Detector

_MOST_FITS = 10


class ClusterDetector(Detector):
    """Flag rows that are far from every centre, or where a Gaussian mixture has little density.

    A far outlier would get a cluster of its own, and so look ordinary. The rows of any tiny
    cluster are therefore set aside, and the model is fitted again without them.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres or components.
    method : {"kmeans", "mixture"}, default="kmeans"
        Whether to score by distance to the nearest centre, or by density under a mixture with full
        covariances, which suits clusters that differ in size and shape but needs dense rows.
    contamination : float, default=0.1
        The share of training rows that are outliers.
    min_cluster_size : int, default=None
        A cluster with fewer rows is tiny. None means a twentieth of the mean size, and at least 2.
    random_state : int, generator or None, default=None
        Seeds the clustering.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    estimator_ : KMeans or GaussianMixture
        The fitted clusters.
    offset_ : float
        The score below which a row is an outlier.

    Examples
    --------
    >>> from fastml.outliers import ClusterDetector
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0], [500.0]]
    >>> ClusterDetector(2, random_state=0).fit_predict(X)
    array([ 1,  1,  1,  1,  1,  1, -1])
    """

    _rules: ClassVar = {
        "n_clusters": integer(1),
        "method": one_of("kmeans", "mixture"),
        "contamination": SHARE,
        "min_cluster_size": integer(1) | one_of(None),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        method: str = "kmeans",
        contamination: float = 0.1,
        min_cluster_size: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.contamination = contamination
        self.min_cluster_size = min_cluster_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, and find the score that parts the outliers from the rest."""
        X = kept = check_features(self, X, reset=True, accept_sparse=self.method == "kmeans")
        fewest = self.min_cluster_size or max(X.shape[0] // (20 * self.n_clusters), 2)
        self.estimator_ = self._clusterer(X)
        for _ in range(_MOST_FITS):
            labels = self.estimator_.fit_predict(kept)
            is_kept = np.bincount(labels)[labels] >= fewest
            if is_kept.all() or is_kept.sum() < max(fewest * self.n_clusters, X.shape[0] / 2):
                break
            kept = kept[is_kept]
        self.offset_ = float(np.quantile(self._scores(X), self.contamination))
        return self

    def _clusterer(self, X: Any) -> Any:
        seed = draw_seed(self.random_state)
        if self.method == "kmeans":
            return KMeans(self.n_clusters, random_state=seed)
        # The usual ridge would drown data of a tiny scale.
        with np.errstate(over="ignore"):  # the mixture refuses such rows by name
            ridge = 1e-6 * min(float(X.var(axis=0, dtype=np.float64).max()) or 1.0, 1.0)
        return GaussianMixture(self.n_clusters, reg_covar=ridge, random_state=seed)

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus each row's distance to the nearest centre, or its log-density."""
        takes_sparse = isinstance(self.estimator_, KMeans)
        # The estimator refuses NaN, so one scan for it is enough.
        X = check_features(self, X, reset=False, accept_sparse=takes_sparse, scan=False)
        return self._scores(X)

    def _scores(self, X: Any) -> np.ndarray:
        if isinstance(self.estimator_, GaussianMixture):
            return self.estimator_.score_samples(X)
        labels = self.estimator_.predict(X)  # which checks the centres
        centers = laid_out(self.estimator_.cluster_centers_, np.float64)
        return -np.sqrt(Rows(X).own_distances(centers, labels))

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.estimator_, KMeans | GaussianMixture), "the model holds clusters")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.method == "kmeans"
        return tags
