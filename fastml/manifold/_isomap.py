"""Isomap."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import in_batches
from fastml._algorithms.manifold import geodesics
from fastml._algorithms.manifold.scaling import inner_products, require_squarable
from fastml._algorithms.neighbors import Metric, build_index, distances_to
from fastml._protocol.distances import ALGORITHM, METRIC, METRIC_PARAMS, check_metric
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import N_JOBS, NONE, Rule, integer, one_of, real
from fastml._protocol.state import require, require_array
from fastml._runtime.memory import require_memory
from fastml.decomposition import KernelPCA
from fastml.manifold._neighborhoods import NeighborMap
from fastml.neighbors import NearestNeighbors


class Isomap(NeighborMap):
    """Classical scaling of the distances along a graph of neighbours (Tenenbaum et al., 2000).

    Parameters
    ----------
    n_neighbors : int or None, default=5
        How many nearest rows each row is joined to. None if `radius` is given.
    radius : float, default=None
        Join each row to those this near instead.
    n_components : int, default=2
        The map's dimensions.
    eigen_solver, path_method, neighbors_algorithm : str, default="auto"
        scikit-learn's values all stand for the exact answer, which is found by the fastest method.
    tol, max_iter : optional
        As in `KernelPCA`.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    metric, p, metric_params : optional
        As in `NearestNeighbors`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    dist_matrix_ : ndarray of shape (n_samples, n_samples)
        The lengths of the shortest paths.
    nbrs_ : NearestNeighbors
    kernel_pca_ : KernelPCA

    Examples
    --------
    >>> from fastml.manifold import Isomap
    >>> corner = [[0, 0], [1, 0], [3, 0], [3, 4]]
    >>> Isomap(n_neighbors=1, n_components=1).fit_transform(corner).round(2).ravel()
    array([-2.75, -1.75,  0.25,  4.25])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_neighbors": integer(1) | NONE,
        "radius": real(0, np.inf, "[]") | NONE,
        "n_components": integer(1),
        "eigen_solver": one_of("auto", "arpack", "dense"),
        "tol": real(0),
        "max_iter": integer(1) | NONE,
        "path_method": one_of("auto", "FW", "D"),
        "neighbors_algorithm": ALGORITHM,
        "n_jobs": N_JOBS,
        "metric": METRIC,
        "p": real(1, np.inf, "[]"),
        "metric_params": METRIC_PARAMS,
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Map the rows of X. y is not used."""
        if (self.n_neighbors is None) == (self.radius is None):
            raise ValueError("Give either n_neighbors or radius, and set the other to None.")
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        n_rows, k = X.shape[0], self.n_components
        if k > n_rows:
            raise ValueError(f"n_components={k} is more than n_samples={n_rows}. Ask for fewer.")
        advice = "Fit a sample, then transform."
        require_memory(24 * n_rows**2, f"Isomap of {n_rows:,} rows", advice)
        names = "n_neighbors", "radius", "metric", "p", "metric_params"
        self.nbrs_ = NearestNeighbors(**{name: getattr(self, name) for name in names}).fit(X)
        distances = geodesics.geodesic_distances(self._connected_edges(X), n_rows)
        require_squarable(distances)
        scaling = KernelPCA(k, kernel="precomputed", tol=self.tol, max_iter=self.max_iter)
        self.kernel_pca_ = scaling.set_params(random_state=0).set_output(transform="default")
        self.embedding_ = scaling.fit_transform(inner_products(distances)).astype(X.dtype)
        self.dist_matrix_ = distances.astype(X.dtype, copy=False)
        return self

    def _links(self, X: Any) -> Any:
        if self.nbrs_.radius is None:
            return self.nbrs_.kneighbors_graph(X, mode="distance")
        return self.nbrs_.radius_neighbors_graph(X, mode="distance")

    def _connected_edges(self, X: Any) -> geodesics.Edges:
        edges = geodesics.edges_of(self._links(None))
        count, labels = geodesics.label_components(edges, X.shape[0])
        if count == 1:
            return edges
        cause = f"The neighbour graph is disconnected: it has {count} connected components."
        advice = f"Raise {'n_neighbors' if self.radius is None else 'radius'}."
        if self.metric == "precomputed" and sparse.issparse(X):
            raise ValueError(f"{cause} A sparse X lacks the distances to join them. {advice}")
        warn(f"{cause} They are joined at their nearest rows, which distorts the map. {advice}")
        index = build_index(X, Metric(*check_metric(X, self.metric, self.p, self.metric_params)))
        return geodesics.bridged(edges, labels, lambda rows: distances_to(index, X[rows]))

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map the rows of X, and return `embedding_`."""
        return self.fit(X).embedding_

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Place each row by its paths through its neighbours to all training rows."""
        X = check_features(self, X, reset=False, accept_sparse=True)
        self._check_state()  # the kernel follows the search's row numbers into the distances

        def place(rows: Any) -> np.ndarray:
            if not np.diff((links := self._links(rows)).indptr).all():
                raise ValueError("A row of X has no training row within the radius. Raise radius.")
            distances = geodesics.extended_distances(links, self.dist_matrix_)
            return self.kernel_pca_.transform(inner_products(distances))

        return in_batches(X, len(self.dist_matrix_), place).astype(X.dtype)

    @fitted
    def reconstruction_error(self) -> float:
        """Return the norm of the centred inner products that the map leaves out, over n_samples."""
        products = inner_products(self.dist_matrix_)
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        rest = np.einsum("ij,ij->", products, products) - (self.kernel_pca_.eigenvalues_**2).sum()
        return float(np.sqrt(max(rest, 0)) / len(products))

    def _check_state(self) -> None:
        n_rows = self._check_search(self.nbrs_)
        require(isinstance(self.kernel_pca_, KernelPCA), "kernel_pca_ is a KernelPCA")
        require_array("dist_matrix_", self.dist_matrix_, (np.float64, np.float32), n_rows, n_rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
