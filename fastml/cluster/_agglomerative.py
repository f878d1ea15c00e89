"""Hierarchical clustering from the bottom up.

The drivers are imported on first use, which keeps them out of the start-up of k-means.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fastml._protocol.caching import MEMORY, check_memory
from fastml._protocol.distances import METRIC, check_metric
from fastml._protocol.ecosystem import ClusterMixin, Tags
from fastml._protocol.estimator import Estimator, fitting, warn
from fastml._protocol.inputs import check_features, check_matrix, check_vector
from fastml._protocol.parameters import ARRAY, BOOLEAN, CALLABLE, NONE, integer, one_of, real
from fastml._protocol.state import require_array

_METHOD = one_of("single", "complete", "average", "centroid", "ward").advising(
    {"weighted": "The nearest is 'average'.", "median": "The nearest is 'centroid'."}
)


def linkage(X: Any, method: str = "single", metric: str = "euclidean") -> np.ndarray:
    """Merge the two closest clusters until one is left, and return SciPy's linkage matrix.

    Parameters
    ----------
    X : array of shape (n_samples, n_features) or (n_samples * (n_samples - 1) / 2,)
        The rows, or their distances in the condensed form of `scipy.spatial.distance.pdist`.
    method : {"single", "complete", "average", "centroid", "ward"}, default="single"
        The distance between clusters: the least, greatest or mean distance between their rows,
        the distance between their means, or Ward's growth in the sum of squares. "complete" and
        "average" store all distances, and the others take linear memory or at most 256 MB.
    metric : str, default="euclidean"
        A metric of `fastml.neighbors`. "centroid" and "ward" need "euclidean", and take condensed
        distances to be that.

    Returns
    -------
    ndarray of shape (n_samples - 1, 4)
        Row i holds the two clusters that form cluster n_samples + i, their distance, and its size.

    Examples
    --------
    >>> from fastml.cluster import linkage
    >>> linkage([[0.0], [1.0], [5.0]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    from fastml._algorithms.proximity.linkage import link_condensed, link_rows

    _METHOD.check("method", method)
    METRIC.check("metric", metric)
    if np.ndim(X) != 1:
        X = check_matrix(X, "X", min_rows=2)
        return link_rows(X, method, _metric_for(X, method, metric))
    distances, n_rows = check_vector(X, "X", len(X)), math.isqrt(2 * len(X)) + 1
    if n_rows < 2 or n_rows * (n_rows - 1) != 2 * len(X) or distances.min() < 0:
        raise ValueError(
            "A one-dimensional X must hold the n (n - 1) / 2 non-negative distances between n "
            "rows. To cluster values of one feature, pass X.reshape(-1, 1)."
        )
    return link_condensed(distances, n_rows, method)


def _metric_for(X: np.ndarray, method: str, metric: str) -> Any:
    from fastml._algorithms.neighbors import Metric

    if method in ("ward", "centroid") and metric not in ("euclidean", "l2"):
        raise ValueError(
            f"The {method!r} linkage works only on rows with the 'euclidean' metric; got "
            f"{metric!r} distances. Use the 'average', 'complete' or 'single' linkage for those."
        )
    return Metric(*check_metric(X, metric))


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Build a tree of clusters by merging the closest two again and again, then cut it.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        A metric of `fastml.neighbors`, or a function from X to its square matrix of distances.
    memory : str or joblib.Memory, default=None
        Where to keep trees, so that fits which differ only in their cut share one.
    connectivity : array, sparse matrix or callable, default=None
        A graph over the rows, or a function from X to one. Only clusters that it links may merge.
    compute_full_tree : "auto" or bool, default="auto"
        If False, and there is a `connectivity`, `children_` and `distances_` end at the cut.
        "auto" is False when `n_clusters` is at least 100 and at least 2% of the rows.
    linkage : {"ward", "complete", "average", "single", "centroid"}, default="ward"
        The distance between clusters, as in `fastml.cluster.linkage`.
    distance_threshold : float, default=None
        The distance at or above which clusters are not merged.
    compute_distances : bool, default=False
        Whether to set `distances_` even without a `distance_threshold`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The whole tree, which `scipy.cluster.hierarchy.dendrogram` draws.
    children_ : ndarray of shape (n_merges, 2)
        The two clusters of each merge. Merge i forms cluster n_samples + i.
    distances_ : ndarray of shape (n_merges,)
        The distance of each merge.
    n_clusters_ : int
        The number of clusters.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        The number of components of `connectivity`.

    Examples
    --------
    >>> from fastml.cluster import AgglomerativeClustering
    >>> AgglomerativeClustering(2).fit_predict([[0.0], [1.0], [8.0], [10.0]])
    array([1, 1, 0, 0])
    """

    _rules: ClassVar = {
        "n_clusters": integer(1) | NONE,
        "metric": METRIC | CALLABLE,
        "memory": MEMORY,
        "connectivity": ARRAY | CALLABLE | NONE,
        "compute_full_tree": one_of("auto") | BOOLEAN,
        "linkage": _METHOD,
        "distance_threshold": real(0) | NONE,
        "compute_distances": BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree over the rows of X, and label each."""
        from fastml._algorithms.proximity.linkage import cut

        X = check_features(self, X, reset=True, min_rows=2)
        n_rows = self.n_leaves_ = len(X)
        self._check_cut(n_rows)
        self.linkage_matrix_, self.n_connected_components_ = self._tree(X)
        children, heights = self.linkage_matrix_[:, :2].astype(np.intp), self.linkage_matrix_[:, 2]
        if self.n_clusters is not None:
            self.n_clusters_ = int(self.n_clusters)
        else:
            # Centroids may come closer by merging, but not before the merge that brings them so.
            reached = np.maximum.accumulate(heights) if self.linkage == "centroid" else heights
            self.n_clusters_ = 1 + int(np.count_nonzero(reached >= self.distance_threshold))

        is_partial = self._ends_at_cut(n_rows)
        self.labels_ = cut(children, self.n_clusters_, by_age=is_partial)
        n_merges = n_rows - (self.n_clusters_ if is_partial else 1)
        self.children_ = children[:n_merges]
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = heights[:n_merges].copy()
        return self

    def _check_cut(self, n_rows: int) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        if self.n_clusters is None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        if (self.n_clusters or 1) > n_rows:
            raise ValueError(
                f"Cannot extract more clusters than samples: n_clusters={self.n_clusters}, but X "
                f"has {n_rows} rows."
            )

    def _ends_at_cut(self, n_rows: int) -> bool:
        if self.connectivity is None or self.n_clusters is None:
            return False
        if self.compute_full_tree == "auto":
            return self.n_clusters >= max(100, 0.02 * n_rows)
        return not self.compute_full_tree

    def _tree(self, X: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the linkage matrix, and the number of components of the connectivity."""
        from fastml._algorithms.proximity.linkage import link_graph, link_rows

        graph, name, cached = self._graph(X), self.metric, check_memory(self.memory).cache
        if callable(name):
            shape, X, name = (len(X), len(X)), check_matrix(name(X), "metric(X)"), "precomputed"
            if X.shape != shape:
                raise ValueError(f"metric(X) must have the shape {shape}; got {X.shape}.")
        metric = _metric_for(X, self.linkage, name)
        if graph is None:
            return cached(link_rows)(X, self.linkage, metric), 1
        merges, n_parts = cached(link_graph)(X, self.linkage, metric, graph)
        if n_parts > 1:
            warn(
                f"the number of connected components of the connectivity matrix is {n_parts} > 1. "
                "Each two are linked at their closest rows, so that the tree can be completed."
            )
        return merges, int(n_parts)

    def _graph(self, X: np.ndarray) -> Any:
        if self.connectivity is None:
            return None
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        graph = check_matrix(graph, "connectivity", accept_sparse=True)
        if graph.shape != (len(X), len(X)):
            raise ValueError(
                f"connectivity must have a row and a column for each of the {len(X)} rows of X; "
                f"got the shape {graph.shape}."
            )
        return graph

    def _check_state(self) -> None:
        require_array("linkage_matrix_", self.linkage_matrix_, np.float64, self.n_leaves_ - 1, 4)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
