"""k-medoids."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.kmeans.medoids import Distances, faster_pam, spread_rows
from fastml._algorithms.kmeans.rows import weighted_sum
from fastml._algorithms.neighbors import Index, Metric, build_index, distances_to, nearest
from fastml._algorithms.neighbors.metric import NAMES, embed
from fastml._protocol.distances import METRIC, METRIC_PARAMS, POWER, check_metric
from fastml._protocol.ecosystem import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    Tags,
    TransformerMixin,
)
from fastml._protocol.estimator import Estimator, fitted, fitting, warn_not_converged
from fastml._protocol.inputs import check_features, check_matrix
from fastml._protocol.parameters import ARRAY, RANDOM_STATE, VERBOSE, draw_seed, integer, one_of
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.targets import check_weights
from fastml._runtime.progress import progress_bar
from fastml.cluster._centroids import check_cluster_count, warn_if_fewer_clusters


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Clustering around rows of X, under any metric, by FasterPAM.

    The medoids minimise the sum of the distances, not their squares, so outliers pull less than in
    k-means. No single swap of a medoid for another row improves the result. Distances are kept up
    to 1 GB and otherwise measured again in each pass, so the n x n matrix need not fit in memory.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of medoids.
    metric : str, default="euclidean"
        Any metric of `fastml.neighbors`. With "precomputed", X[i, j] is the distance from row i
        to training row j.
    p : float, default=2
        The power of the "minkowski" metric.
    metric_params : dict, optional
        For "minkowski", the power "p" and the features' weights "w".
    init : {"k-medoids++", "random"} or array of shape (n_clusters,), default="k-medoids++"
        The start: rows drawn far apart, rows drawn at random, or the given row numbers.
    n_init : int, default=1
        The number of random starts, of which the least inertia wins.
    max_iter : int, default=300
        The most passes over the rows from one start.
    random_state : int, random generator or None, default=None
        Seeds the starts.
    verbose : int or bool, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The medoids' row numbers, in increasing order.
    cluster_centers_ : array or sparse matrix of shape (n_clusters, n_features), or None
        Those rows of X. None for precomputed distances.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest medoid, as a position in `medoid_indices_`.
    inertia_ : float
        The weighted sum of the distances to those medoids.
    n_iter_ : int
        The passes of the winning start.

    Examples
    --------
    >>> from fastml.cluster import KMedoids
    >>> X = [[0, 0], [1, 1], [2, 2], [20, 0], [21, 0], [29, 0]]
    >>> model = KMedoids(2, metric="manhattan", random_state=0).fit(X)
    >>> model.medoid_indices_
    array([1, 4])
    >>> model.inertia_
    13.0
    """

    _rules: ClassVar = {
        "n_clusters": integer(1),
        "metric": METRIC,
        "p": POWER,
        "metric_params": METRIC_PARAMS,
        "init": one_of("k-medoids++", "random") | ARRAY,
        "n_init": integer(1),
        "max_iter": integer(1),
        "random_state": RANDOM_STATE,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        init: Any = "k-medoids++",
        n_init: int = 1,
        max_iter: int = 300,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids, and label each row of X."""
        is_precomputed = self.metric == "precomputed"
        X = check_features(self, X, reset=True, accept_sparse=not is_precomputed)
        weights = check_weights(sample_weight, X.shape[0])
        self._metric_ = Metric(*check_metric(X, self.metric, self.p, self.metric_params))
        kept = np.flatnonzero(weights)
        check_cluster_count(self.n_clusters, len(kept))
        subset = np.ix_(kept, kept) if is_precomputed else kept
        distances = Distances(X if weights.all() else X[subset], self._metric_)

        with progress_bar(self.verbose, type(self).__name__, None, "pass") as advance:
            runs = (
                faster_pam(distances, weights[kept], start, self.max_iter, advance)
                for start in self._starts(distances, weights, kept)
            )
            best = min(runs, key=lambda run: run.cost)
        if not best.converged:
            warn_not_converged(self, f"pass {best.n_iter} still found swaps. Raise max_iter.")

        self.medoid_indices_ = kept[np.sort(best.rows)]
        self.cluster_centers_ = None if is_precomputed else X[self.medoid_indices_]
        self.labels_, costs = self._nearest(X)
        self.inertia_, self.n_iter_ = weighted_sum(costs, weights), best.n_iter
        warn_if_fewer_clusters(self.labels_, self.n_clusters)
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the nearest medoid of each row; of several, the first."""
        return self._nearest(self._queries(X))[0]

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return the distance from each row to each medoid."""
        return self._distances(self._queries(X))

    @fitted
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, so that higher is better."""
        costs = self._nearest(self._queries(X))[1]
        return -weighted_sum(costs, check_weights(sample_weight, len(costs)))

    def _starts(self, distances: Distances, weights: np.ndarray, kept: np.ndarray) -> list[Any]:
        """Return each start, as positions among the `kept` rows."""
        if not isinstance(self.init, str):
            return [self._given_start(kept)]
        random, weights = np.random.default_rng(draw_seed(self.random_state)), weights[kept]

        def draw() -> np.ndarray:
            if self.init == "random":
                return random.choice(len(kept), self.n_clusters, False, weights / weights.sum())
            return spread_rows(distances, weights, self.n_clusters, random)

        return [draw() for _ in range(self.n_init)]

    def _given_start(self, kept: np.ndarray) -> np.ndarray:
        rows = np.asarray(self.init)
        is_list = rows.shape == (self.n_clusters,) and rows.dtype.kind in "iu"
        if not is_list or len(np.intersect1d(rows, kept)) < self.n_clusters:
            raise ValueError(
                f"init must hold the numbers of {self.n_clusters} different rows of X that have "
                f"weight; got {self.init!r}."
            )
        if self.n_init != 1:
            raise ValueError(f"init gives the only start, so n_init must be 1; got {self.n_init}.")
        return kept.searchsorted(rows)

    def _queries(self, X: Any) -> Any:
        accept_sparse = self._metric_.name != "precomputed"
        return check_features(self, X, reset=False, accept_sparse=accept_sparse)

    def _distances(self, X: Any) -> np.ndarray:
        if self._metric_.name == "precomputed":
            return embed(self._metric_, X[:, self.medoid_indices_].astype(np.float64))
        return distances_to(self._index(), X)

    def _nearest(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        if self._metric_.name == "precomputed":
            distances = self._distances(X)
            return distances.argmin(axis=1), distances.min(axis=1)
        found = nearest(self._index(), X, 1)
        return found.rows[:, 0], found.distances[:, 0]

    def _index(self) -> Index:
        centers = check_matrix(self.cluster_centers_, "cluster_centers_", accept_sparse=True)
        require(centers.shape[1] == self.n_features_in_, "cluster_centers_ is as wide as X")
        return build_index(centers, self._metric_)

    @property
    def _n_features_out(self) -> int:
        return len(self.medoid_indices_)

    def _check_state(self) -> None:
        require(isinstance(self._metric_, Metric), "_metric_ is a Metric")
        name, p, periods, scales, unit = self._metric_
        require(name in NAMES and p > 0 and periods is None and unit == 1, "the metric is known")
        require(name != "haversine" or self.n_features_in_ == 2, "haversine has two columns")
        if scales is not None:
            require_array("the metric's scales", scales, np.float64, self.n_features_in_)
        require_array("medoid_indices_", self.medoid_indices_, np.intp, None)
        if name == "precomputed":
            require_indices("medoid_indices_", self.medoid_indices_, 0, self.n_features_in_)
        else:
            self._index()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_precomputed = self.metric == "precomputed"
        tags.input_tags.sparse = not is_precomputed
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed
        return tags
