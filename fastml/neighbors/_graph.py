"""Neighbour graphs, as functions and as transformers."""

from typing import Any, Self

from fastml._algorithms.neighbors.results import as_runs
from fastml._protocol.ecosystem import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from fastml._protocol.estimator import fitted, fitting, with_jobs
from fastml._protocol.parameters import BOOLEAN, one_of
from fastml.neighbors._base import (
    COUNT,
    MODE,
    NEAREST_RULES,
    RADIUS_RULES,
    IndexedEstimator,
    NearestEstimator,
    RadiusEstimator,
)
from fastml.neighbors._unsupervised import NearestNeighbors


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Join each row to its k nearest rows.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features), or a fitted NearestNeighbors
        The rows.
    n_neighbors : int
        The number of neighbours.
    mode : {"distance", "connectivity"}, default="connectivity"
        Whether the graph holds distances or ones.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means only in connectivity mode.
    metric, p, metric_params, n_jobs : object
        The distance and the search, as in `NearestNeighbors`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Row i holds the neighbours of row i, nearest first.

    Examples
    --------
    >>> from fastml.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [1]], 1, mode="distance").toarray()
    array([[0., 0., 1.],
           [0., 0., 2.],
           [1., 0., 0.]])
    """
    COUNT.check("n_neighbors", n_neighbors)
    has_loops = _has_loops(include_self, mode)
    search = _fitted(X, NearestEstimator, n_jobs, metric=metric, p=p, metric_params=metric_params)
    found = with_jobs(n_jobs, search._nearest, None, n_neighbors, include_self=has_loops)
    return search._graph(as_runs(found), mode)


def radius_neighbors_graph(
    X: Any,
    radius: Any,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Join each row to the rows within a radius of it.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features), or a fitted NearestNeighbors
        The rows.
    radius : float or array of shape (n_samples,)
        The distance within which rows are neighbours.
    mode : {"distance", "connectivity"}, default="connectivity"
        Whether the graph holds distances or ones.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means only in connectivity mode.
    metric, p, metric_params, n_jobs : object
        The distance and the search, as in `NearestNeighbors`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Row i holds the neighbours of row i.

    Examples
    --------
    >>> from fastml.neighbors import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [3], [1]], 1.5).toarray()
    array([[0., 0., 1.],
           [0., 0., 0.],
           [1., 0., 0.]])
    """
    has_loops = _has_loops(include_self, mode)
    search = _fitted(X, RadiusEstimator, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return search._graph(with_jobs(n_jobs, search._within, None, radius, False, has_loops), mode)


def _has_loops(include_self: bool | str, mode: str) -> bool:
    MODE.check("mode", mode)
    (BOOLEAN | one_of("auto")).check("include_self", include_self)
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


def _fitted(X: Any, kind: type[IndexedEstimator], n_jobs: int | None, **distance: Any) -> Any:
    """Return an estimator fitted on X, or X itself if it is one and measures in the same way."""
    if not isinstance(X, kind):
        return NearestNeighbors(n_jobs=n_jobs, **distance).fit(X)
    for name, value in distance.items():
        if value != getattr(X, name):
            raise ValueError(
                f"Got {value!r} for {name}, but the estimator has {getattr(X, name)!r}."
            )
    return fitted(lambda search: search)(X)


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, IndexedEstimator):
    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X."""
        self._build_index(self._check_rows(X))
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(_Transformer, NearestEstimator):
    """Turn rows into the graph of their nearest training rows, for `metric="precomputed"`.

    In distance mode there is one more neighbour, as each training row is its own nearest.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    n_neighbors : int, default=5
        The number of neighbours.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, eps, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [3], [8]]).transform([[1]]).toarray()
    array([[1., 2., 0.]])
    """

    _rules = NEAREST_RULES | {"mode": MODE}

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        eps: float = 0.0,
        boxsize: Any = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.eps = eps
        self.boxsize = boxsize

    @fitted
    def transform(self, X: Any) -> Any:
        """Return a CSR matrix with a column for each training row."""
        COUNT.check("n_neighbors", self.n_neighbors)
        k = int(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)


class RadiusNeighborsTransformer(_Transformer, RadiusEstimator):
    """Turn rows into the graph of the training rows near them, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    radius : float, default=1.0
        The distance within which rows are neighbours.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, boxsize : object
        The distance and the search, as in `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_, effective_metric_, effective_metric_params_ : object
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from fastml.neighbors import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [3], [8]]).transform([[1]]).toarray()
    array([[1., 2., 0.]])
    """

    _rules = RADIUS_RULES | {"mode": MODE}

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        boxsize: Any = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.boxsize = boxsize

    @fitted
    def transform(self, X: Any) -> Any:
        """Return a CSR matrix with a column for each training row."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
