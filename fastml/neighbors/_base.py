"""What the estimators that hold an index share."""

from typing import Any

import numpy as np

from fastml._algorithms.neighbors import (
    Index,
    Metric,
    Nearest,
    Within,
    build_index,
    nearest,
    within,
)
from fastml._algorithms.neighbors.results import as_runs
from fastml._protocol.distances import (
    ALGORITHM,
    BOXSIZE,
    METRIC,
    METRIC_PARAMS,
    POWER,
    check_metric,
)
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import Estimator, fitted
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import N_JOBS, NONE, integer, one_of, real
from fastml._protocol.sparse import as_graph
from fastml._protocol.state import require
from fastml.neighbors._state import check_index

COUNT = integer(1)
EPS = real(0)
MODE = one_of("connectivity", "distance")
INDEX_RULES = {
    "algorithm": ALGORITHM,
    "leaf_size": COUNT,
    "metric": METRIC,
    "p": POWER,
    "metric_params": METRIC_PARAMS,
    "boxsize": BOXSIZE,
    "n_jobs": N_JOBS,
}
NEAREST_RULES = INDEX_RULES | {"n_neighbors": COUNT | NONE, "eps": EPS}
RADIUS_RULES = INDEX_RULES | {"radius": real(0, np.inf, "[]") | NONE}
_NAMES_OF_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def check_radius(radius: Any, n_queries: int, name: str = "radius") -> np.ndarray:
    """Return one non-negative radius, or one for each query."""
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or not (radii >= 0).all():
        raise ValueError(f"{name} must be a number, and cannot be negative or NaN; got {radius!r}.")
    if radii.size not in (1, n_queries):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_queries} queries; "
            f"got {radii.size}."
        )
    return radii.ravel()


def split(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return an array of objects: the values between each two edges."""
    places = edges.tolist()
    runs = map(values.__getitem__, map(slice, places, places[1:]))
    return np.fromiter(runs, object, len(places) - 1)


class IndexedEstimator(Estimator):
    """An estimator that indexes its training rows."""

    leaf_size: int
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    boxsize: Any
    n_features_in_: int
    _index_: Index

    def _check_rows(self, X: Any) -> Any:
        scan = self.metric != "cosine"  # scaling the rows finds any NaN or infinity
        return check_features(self, X, reset=True, accept_sparse=True, scan=scan)

    def _build_index(self, X: Any) -> None:
        metric = Metric(*check_metric(X, self.metric, self.p, self.metric_params, self.boxsize))
        self._index_ = build_index(X, metric, leaf_size=self.leaf_size)
        self.n_samples_fit_ = X.shape[0]
        self.effective_metric_, self.effective_metric_params_ = self.metric, {}
        if self.metric in ("minkowski", "p"):
            weights = (self.metric_params or {}).get("w")
            if weights is None and metric.p in _NAMES_OF_POWERS:
                self.effective_metric_ = _NAMES_OF_POWERS[metric.p]
            else:
                weights = None if weights is None else np.array(weights, np.float64)
                self.effective_metric_params_ = {"p": metric.p, "w": weights}

    def _check_queries(self, X: Any) -> Any:
        return None if X is None else check_features(self, X, reset=False, accept_sparse=True)

    def _graph(self, found: Within, mode: str) -> Any:
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        return as_graph(values, found.rows, found.edges, self.n_samples_fit_)

    def _check_state(self) -> None:
        n_rows = check_index(self._index_, self.n_features_in_)
        require(self.n_samples_fit_ == n_rows, "n_samples_fit_ counts the indexed rows")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


class NearestEstimator(IndexedEstimator):
    """An estimator that finds a number of nearest rows."""

    n_neighbors: int
    eps: float

    def _nearest(
        self, X: Any, n_neighbors: int | None = None, include_self: bool = False
    ) -> Nearest:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        COUNT.check("n_neighbors", k)
        EPS.check("eps", self.eps)
        queries = self._check_queries(X)
        return nearest(self._index_, queries, int(k), eps=self.eps, include_self=include_self)

    @fitted
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows to each row of X.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None means the training rows, none of which is then its own neighbour.
        n_neighbors : int, default=None
            How many to find. None means the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In rising order. Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            The training rows. Ties go to the lowest.
        """
        distances, rows = self._nearest(X, n_neighbors)
        return (distances, rows) if return_distance else rows

    @fitted
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR matrix of ones, or of distances if `mode="distance"`."""
        MODE.check("mode", mode)
        return self._graph(as_runs(self._nearest(X, n_neighbors)), mode)


class RadiusEstimator(IndexedEstimator):
    """An estimator that finds the rows within a radius."""

    radius: float

    def _within(
        self, X: Any, radius: Any = None, sort: bool = False, include_self: bool = False
    ) -> Within:
        queries = self._check_queries(X)
        n_queries = self.n_samples_fit_ if X is None else queries.shape[0]
        radii = self._radii(radius, n_queries)
        return within(self._index_, queries, radii, sort=sort, include_self=include_self)

    def _radii(self, radius: Any, n_queries: int) -> np.ndarray:
        return check_radius(self.radius if radius is None else radius, n_queries)

    @fitted
    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each row of X, the boundary included.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None means the training rows, none of which is then its own neighbour.
        radius : float or array of shape (n_queries,), default=None
            None means the estimator's `radius`.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether to put each query's rows in order of distance.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            Only if `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
            The training rows.
        """
        distances, rows, edges = self._within(X, radius, sort_results)
        indices = split(rows, edges)
        return (split(distances, edges), indices) if return_distance else indices

    @fitted
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of ones, or distances if `mode="distance"`."""
        MODE.check("mode", mode)
        return self._graph(self._within(X, radius, sort_results), mode)
