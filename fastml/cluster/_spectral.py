"""Spectral clustering."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.gram import Kernel
from fastml._algorithms.graph.adjacency import Graph
from fastml._algorithms.graph.affinity import affinity_graph
from fastml._algorithms.graph.division import divide
from fastml._algorithms.graph.eigen import (
    NOT_CONVERGED,
    count_components,
    degree_masses,
    lowest_eigenpairs,
)
from fastml._algorithms.graph.labels import pivoted_labels, rotated_labels, unit_length
from fastml._protocol.affinities import (
    PRECOMPUTED,
    SPECTRAL_RULES,
    as_users_hold,
    check_amounts,
)
from fastml._protocol.ecosystem import ClusterMixin, Tags
from fastml._protocol.estimator import Estimator, fitting, warn, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.kernels import PAIRWISE_RULES
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    NONE,
    VERBOSE,
    draw_seed,
    instance,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require
from fastml._runtime.progress import progress_bar
from fastml.cluster._kmeans import KMeans

_NEIGHBOUR_GRAPHS = "nearest_neighbors", "precomputed_nearest_neighbors"


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters that are joined by light edges in a graph of affinities.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        All lead to the same eigenvectors, so fastml picks its method by the graph.
    n_components : int, default=None
        The eigenvectors to use; `n_clusters` by default.
    random_state : int, random generator or None, default=None
        Seeds "kmeans" and "discretize".
    n_init : int, default=10
        The starts of k-means.
    gamma : float, default=1.0
        The coefficient of the kernels that have one, as in exp(-gamma * distance**2).
    affinity : str or callable, default="rbf"
        "rbf" or another kernel that `KernelRidge` takes; "nearest_neighbors", which is sparse
        and suits many rows; "precomputed" if X is a symmetric matrix of non-negative affinities;
        "precomputed_nearest_neighbors" if X holds distances; or a function of two rows.
    n_neighbors : int, default=10
        The neighbours of each row, itself included.
    eigen_tol : float or "auto", default="auto"
        As `tol` in `fastml.graph.fiedler_vector`.
    assign_labels : {"kmeans", "cluster_qr", "discretize", "sweep"}, default="kmeans"
        The first three cluster the rows of the eigenvectors. "sweep" bisects recursively, each
        time splitting the part that has the sparsest sweep cut.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1
        The constant of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keywords for a callable `affinity`.
    n_jobs : int, default=None
        The threads to use; all cores by default.
    verbose : bool, default=False
        Whether to show a progress bar.
    masses : {"degrees", "ones"} or array of shape (n_samples,), default="degrees"
        What clusters are balanced by: degrees give the normalised cut, and ones the ratio cut.
    normalize_rows : bool, default=False
        Whether to scale each row of the eigenvectors to unit length before it is labelled.

    Attributes
    ----------
    affinity_matrix_ : array or sparse matrix of shape (n_samples, n_samples)
        The graph.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    linkage_matrix_ : ndarray of shape (n_clusters - 1, 4)
        With "sweep", the splits as a SciPy linkage matrix whose leaves are the clusters. The last
        split has the height 1 and the first `n_clusters - 1`.
    cut_scores_ : ndarray of shape (n_clusters - 1,)
        With "sweep", the sparsity of the cut in each row of `linkage_matrix_`.

    Examples
    --------
    >>> from fastml.cluster import SpectralClustering
    >>> X = [[0], [1], [3], [4], [8], [9]]
    >>> model = SpectralClustering(3, assign_labels="sweep").fit(X)
    >>> model.labels_
    array([0, 0, 2, 2, 1, 1], dtype=int32)
    >>> model.linkage_matrix_
    array([[0., 2., 1., 2.],
           [1., 3., 2., 3.]])
    """

    _rules: ClassVar = {
        **SPECTRAL_RULES,
        "n_clusters": integer(1),
        "n_components": integer(1) | NONE,
        "n_init": integer(1),
        "gamma": real(0),
        "affinity": PAIRWISE_RULES["kernel"] | one_of(*_NEIGHBOUR_GRAPHS),
        "n_neighbors": integer(1),
        "assign_labels": one_of("kmeans", "cluster_qr", "discretize", "sweep"),
        "degree": real(0),
        "coef0": real(),
        "kernel_params": instance("a dict", dict) | NONE,
        "verbose": VERBOSE,
        "masses": one_of("degrees", "ones") | ARRAY,
        "normalize_rows": BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
        masses: Any = "degrees",
        normalize_rows: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.masses = masses
        self.normalize_rows = normalize_rows

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of X, and label its rows."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        masses = self._checked_masses(X.shape[0])
        is_sweep = self.assign_labels == "sweep"
        if is_sweep and (self.normalize_rows or self.n_components not in (None, 1)):
            raise ValueError(
                'assign_labels="sweep" cuts along one eigenvector at a time, so it takes neither '
                'n_components nor normalize_rows. Leave them unset, or use "kmeans".'
            )
        if X.shape[0] == X.shape[1] and self.affinity not in PRECOMPUTED:
            warn('X is square. If it is an affinity matrix, set affinity="precomputed".')

        n_steps = self.n_clusters if is_sweep else 3
        with progress_bar(self.verbose, type(self).__name__, n_steps, "step") as advance:
            matrix, graph = affinity_graph(X, self._affinity(), self.n_neighbors)
            self.affinity_matrix_ = as_users_hold(matrix, self.affinity)
            advance(1)
            if is_sweep:
                masses = degree_masses(graph) if masses is None else masses
                self.labels_, self.linkage_matrix_, self.cut_scores_, converged = divide(
                    graph, masses, self.n_clusters, self.eigen_tol, advance
                )
            else:
                count = int(self.n_components or self.n_clusters)
                values, vectors, converged = lowest_eigenpairs(graph, masses, count, self.eigen_tol)
                advance(1)
                self.labels_ = self._labels(vectors)
                advance(1)
        if is_sweep or not values[: self.n_clusters].any():  # each component gives a zero
            self._warn_of_components(graph)
        if not converged:
            warn_not_converged(self, NOT_CONVERGED)
        return self

    def _checked_masses(self, n_rows: int) -> np.ndarray | None:
        """Return the masses, or None for the degrees."""
        least = max(self.n_clusters, self.n_components or 1)
        if least > n_rows:
            raise ValueError(
                f"n_samples={n_rows} should be >= n_clusters={self.n_clusters} and n_components. "
                "Ask for fewer."
            )
        if isinstance(self.masses, str):
            return None if self.masses == "degrees" else np.ones(n_rows)
        return check_amounts(self.masses, "masses", n_rows, least)

    def _affinity(self) -> str | Kernel:
        if self.affinity in ("precomputed", *_NEIGHBOUR_GRAPHS):
            return self.affinity
        if callable(self.affinity):
            return Kernel(self.affinity, params=dict(self.kernel_params or {}))
        name = "poly" if self.affinity == "polynomial" else self.affinity
        return Kernel(name, float(self.gamma), float(self.degree), float(self.coef0))

    def _warn_of_components(self, graph: Graph) -> None:
        if (n_found := count_components(graph)) > self.n_clusters > 1:
            warn(
                f"Graph is not fully connected: it has {n_found} components for {self.n_clusters} "
                "clusters, so unrelated rows share a cluster. Scale the features, lower gamma or "
                "raise n_neighbors."
            )

    def _labels(self, vectors: np.ndarray) -> np.ndarray:
        vectors /= abs(vectors).max()
        if self.normalize_rows:
            vectors = unit_length(vectors)
        if self.assign_labels == "cluster_qr":
            return pivoted_labels(vectors)
        seed = draw_seed(self.random_state)
        if self.assign_labels == "discretize":
            return rotated_labels(vectors, seed)
        return KMeans(self.n_clusters, n_init=self.n_init, random_state=seed).fit(vectors).labels_

    def _check_state(self) -> None:
        require(np.ndim(self.labels_) == 1, "labels_ is a vector")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in PRECOMPUTED
        return tags


def spectral_clustering(affinity: Any, **options: Any) -> np.ndarray:
    """Return the labels that `SpectralClustering` gives a precomputed affinity matrix.

    Parameters
    ----------
    affinity : array or sparse matrix of shape (n_samples, n_samples)
        Symmetric, non-negative affinities.
    **options : keywords
        Parameters of `SpectralClustering`, such as `n_clusters`.

    Returns
    -------
    ndarray of shape (n_samples,)
        Each row's cluster.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.cluster import spectral_clustering
    >>> path = np.diag([3, 1, 3], k=1)
    >>> spectral_clustering(path + path.T, n_clusters=2, assign_labels="sweep")
    array([0, 0, 1, 1], dtype=int32)
    """
    return SpectralClustering(affinity="precomputed", **options).fit(affinity).labels_
