"""Clustering by density."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._protocol.distances import ALGORITHM, METRIC, METRIC_PARAMS, POWER, check_metric
from fastml._protocol.ecosystem import ClusterMixin, Tags
from fastml._protocol.estimator import Estimator, fitting
from fastml._protocol.inputs import check_features, check_vector
from fastml._protocol.parameters import N_JOBS, POSITIVE, integer
from fastml._protocol.state import require_array
from fastml._protocol.targets import check_weights


class DBSCAN(ClusterMixin, Estimator):
    """Find dense regions of any shape, and call the rows outside them noise.

    A core row has at least `min_samples` rows within `eps`, itself included. Core rows within
    `eps` of each other share a cluster, and any other row joins the lowest-numbered cluster that
    has a core row within `eps`. Memory is linear in the rows whatever `eps` is.

    Parameters
    ----------
    eps : float, default=0.5
        The greatest distance at which two rows are neighbours.
    min_samples : int, default=5
        The number, or total weight, of neighbours that makes a row a core.
    metric : str, default="euclidean"
        "minkowski", "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "haversine"
        (latitude and longitude in radians) or "precomputed" (a matrix or a sparse graph).
    metric_params : dict, default=None
        For the Minkowski metric, "p" and the features' weights "w".
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        All give the same answer, so the fastest method for the data is used.
    leaf_size : int, default=30
        The most distinct rows in a leaf of the tree. It affects only speed and memory.
    p : float, default=None
        The power of the Minkowski metric. None means 2.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for noise. Clusters are numbered by their first core row.
    core_sample_indices_ : ndarray of shape (n_cores,)
        The positions of the core rows.
    components_ : array of shape (n_cores, n_features)
        A copy of the core rows.

    Examples
    --------
    >>> from fastml.cluster import DBSCAN
    >>> DBSCAN(1.5, min_samples=2).fit_predict([[0.0], [1.0], [8.0], [9.0], [30.0]])
    array([ 0,  0,  1,  1, -1])
    """

    _rules: ClassVar = {
        "eps": POSITIVE,
        "min_samples": integer(1),
        "metric": METRIC,
        "metric_params": METRIC_PARAMS,
        "algorithm": ALGORITHM,
        "leaf_size": integer(1),
        "p": POWER,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Label each row of X.

        A row of weight zero is labelled but shapes no cluster. One of negative weight counts
        against its neighbours.
        """
        # Imported here, to keep the neighbour search out of the start-up of k-means.
        from fastml._algorithms.neighbors import Metric
        from fastml._algorithms.proximity.dbscan import dbscan

        X = check_features(self, X, reset=True, accept_sparse=True)
        metric = Metric(*check_metric(X, self.metric, self.p, self.metric_params))
        weights = _signed_weights(sample_weight, X.shape[0])
        self.labels_, self.core_sample_indices_ = dbscan(
            X, metric, float(self.eps), float(self.min_samples), weights, int(self.leaf_size)
        )
        cores = self.core_sample_indices_
        self.components_ = X.take(cores, axis=0) if isinstance(X, np.ndarray) else X[cores]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Return each row's cluster, or -1 for noise."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _check_state(self) -> None:
        require_array("core_sample_indices_", self.core_sample_indices_, np.intp, None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


def _signed_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        return check_weights(sample_weight, n_rows)
    weights = check_vector(sample_weight, "sample_weight", n_rows)
    check_weights(abs(weights), n_rows)
    return weights


def dbscan(
    X: Any, eps: float = 0.5, *, metric: str = "minkowski", sample_weight: Any = None, **params: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Run `DBSCAN`, and return the positions of the core rows and each row's cluster.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        The rows.
    eps : float, default=0.5
        The greatest distance at which two rows are neighbours.
    metric : str, default="minkowski"
        The distance between rows.
    sample_weight : array of shape (n_samples,), default=None
        The weight of each row.
    **params : dict
        The other parameters of `DBSCAN`.

    Examples
    --------
    >>> from fastml.cluster import dbscan
    >>> dbscan([[0.0], [1.0], [30.0]], 1.5, min_samples=2)
    (array([0, 1]), array([ 0,  0, -1]))
    """
    model = DBSCAN(eps, metric=metric, **params).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
