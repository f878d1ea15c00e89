"""The choice of method for a linkage, its matrix in SciPy's form, and cuts of that matrix.

Each method finds edges: two rows whose clusters merge, and the height at which they do.
"""

import heapq

import numpy as np

from fastml._algorithms.neighbors import Index, Metric, scan
from fastml._algorithms.neighbors.extremes import magnified
from fastml._algorithms.neighbors.metric import embed, in_safe_units
from fastml._algorithms.proximity.centroids import centroid_edges, ward_edges
from fastml._algorithms.proximity.graph import connected_pairs, graph_edges
from fastml._algorithms.proximity.matrix import matrix_edges
from fastml._algorithms.proximity.spanning import spanning_edges
from fastml._kernels.proximity.matrix import AVERAGE, CENTROID, COMPLETE, SINGLE, WARD
from fastml._kernels.proximity.sets import hand_down, link_edges

_CODES = {
    "single": SINGLE,
    "complete": COMPLETE,
    "average": AVERAGE,
    "centroid": CENTROID,
    "ward": WARD,
}
_EDGES_PER_CALL = 1 << 20
# Centroids are measured again after each merge. For wide rows, a matrix of 256 MB is quicker.
_WIDE, _MOST_MATRIX_ROWS = 48, 8000


def link_rows(X: np.ndarray, method: str, metric: Metric) -> np.ndarray:
    """Return the linkage matrix of checked rows, or of a square matrix of distances."""
    index, code, n_rows = _embedded(X, metric), _CODES[method], len(X)
    if code in (COMPLETE, AVERAGE) or metric.name == "precomputed":
        return _matrix_of(matrix_edges(index, n_rows, code), n_rows, sort=True)
    if code == SINGLE:
        edges = spanning_edges(index.points, metric.p)
    elif X.shape[1] >= _WIDE and n_rows <= _MOST_MATRIX_ROWS:
        edges = matrix_edges(index, n_rows, code)
    else:
        edges = (ward_edges if code == WARD else centroid_edges)(index.points)
    return _matrix_of(_finished(index, edges), n_rows, sort=code != CENTROID)


def link_condensed(distances: np.ndarray, n_rows: int, method: str) -> np.ndarray:
    """Return the linkage matrix of a condensed matrix of distances."""
    if (code := _CODES[method]) < CENTROID:
        return _matrix_of(matrix_edges(distances, n_rows, code), n_rows, sort=True)
    unit = np.ldexp(0.5, np.frexp(distances.max())[1])  # keeps the squares within float64
    squares = distances / unit
    edges = matrix_edges(np.square(squares, out=squares), n_rows, code)
    edges[:, 2] = unit * np.sqrt(edges[:, 2])
    return _matrix_of(edges, n_rows, sort=code == WARD)


def link_graph(
    X: np.ndarray, method: str, metric: Metric, connectivity: object
) -> tuple[np.ndarray, int]:
    """Return the linkage matrix along a graph, and the number of the graph's components."""
    index, code = _embedded(X, metric), _CODES[method]
    pairs, n_parts = connected_pairs(index, connectivity)
    edges = graph_edges(index, pairs, code)
    edges = _finished(index, edges) if code >= CENTROID else edges
    return _matrix_of(edges, len(X), sort=code == SINGLE), n_parts


def _embedded(X: np.ndarray, metric: Metric) -> Index:
    """Return an index of X with no tree, having made sure that no distance can overflow."""
    if metric.name == "precomputed":
        return Index(metric, embed(metric, X))
    X = X.astype(np.float64, copy=False)
    metric = in_safe_units(metric, X)
    points = embed(metric, X)
    with np.errstate(over="ignore"):
        widest = (points.max() - points.min()) ** (1 if metric.p == np.inf else metric.p)
        if widest * points.size == np.inf:
            raise ValueError("X holds values so large that its distances overflow. Rescale it.")
    return magnified(Index(metric, points))


def _finished(index: Index, edges: np.ndarray) -> np.ndarray:
    edges[:, 2] = scan.finished(index, edges[:, 2].copy())
    return edges


def _matrix_of(edges: np.ndarray, n_rows: int, *, sort: bool) -> np.ndarray:
    if sort:
        edges = edges.take(_stable_order(edges[:, 2].copy()), axis=0)
    parents, clusters = np.arange(n_rows, dtype=np.int32), np.arange(n_rows)
    merges, n_done = np.empty((n_rows - 1, 4)), 0
    for start in range(0, len(edges), _EDGES_PER_CALL):
        some = edges[start : start + _EDGES_PER_CALL]
        n_done = link_edges(some, parents, clusters, n_done, merges)
    return merges


def _stable_order(heights: np.ndarray) -> np.ndarray:
    """Return a stable argsort, by two of NumPy's vectorised sorts, which are not stable."""
    order = heights.argsort()
    ranks = np.append(0, np.diff(heights[order]) > 0).cumsum()
    return np.sort(ranks * heights.size + order) % heights.size


def cut(children: np.ndarray, n_clusters: int, *, by_age: bool) -> np.ndarray:
    """Return each row's cluster once the last merges are undone.

    Clusters are numbered as scikit-learn does: by age, or by their place in a heap of the youngest.
    """
    n_rows = len(children) + 1
    heap = [-(2 * n_rows - 2)]
    for first, second in children[::-1][: n_clusters - 1].tolist():
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    tops = -np.array(heap)
    labels = np.full(2 * n_rows - 1, -1, np.intp)
    labels[np.sort(tops) if by_age else tops] = np.arange(n_clusters)
    hand_down(children, labels)
    return labels[:n_rows].copy()
