"""Neighbour search with no target."""

from typing import Any, Self

from fastml._protocol.estimator import fitting
from fastml.neighbors._base import NEAREST_RULES, RADIUS_RULES, NearestEstimator, RadiusEstimator


class NearestNeighbors(NearestEstimator, RadiusEstimator):
    """Find the training rows nearest to a query, or within a radius of it.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours.
    radius : float, default=1.0
        The distance within which rows are neighbours.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        All give the same answer, so the fastest method for the data is used.
    leaf_size : int, default=30
        The most distinct rows in a leaf of the tree. It affects only speed and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "haversine"
        (latitude and longitude in radians) or "precomputed".
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        For the Minkowski metric, "p" and the features' weights "w".
    n_jobs : int, default=None
        The number of threads. None uses every core.
    eps : float, default=0.0
        Search faster by letting each neighbour be up to 1 + eps times as far as the true one.
    boxsize : float or array of shape (n_features,), default=None
        The sides of a periodic box, in which distances wrap around.

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_ : str
        The metric, with Minkowski's powers 1, 2 and infinity under their own names.
    effective_metric_params_ : dict
        Its parameters.

    Examples
    --------
    >>> from fastml.neighbors import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [9, 9]])
    >>> search.kneighbors([[0, 4]])
    (array([[3., 4.]]), array([[1, 0]]))
    """

    _rules = NEAREST_RULES | RADIUS_RULES

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.eps = eps
        self.boxsize = boxsize

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X."""
        self._build_index(self._check_rows(X))
        return self
