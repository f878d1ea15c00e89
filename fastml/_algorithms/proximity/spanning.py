"""Single linkage, which is a minimum spanning tree. Edges are (row, row, reduced distance)."""

import numpy as np

from fastml._algorithms.neighbors import Index, Metric
from fastml._algorithms.neighbors.index import dense_index
from fastml._algorithms.proximity.steps import packed, padded, scans_per_call
from fastml._algorithms.proximity.walks import FEW_FEATURES, summary_of, tree_of, walk
from fastml._kernels.proximity.rounds import LEAF_SIZE, NOBODY, Partners, find_partners, join_groups
from fastml._kernels.proximity.scans import grow_tree

_FEW_ROWS = 1100


def spanning_edges(points: np.ndarray, p: float) -> np.ndarray:
    """Return the edges of a minimum spanning tree of float64 points, in no order."""
    n_rows, n_features = points.shape
    # Boruvka searches the tree several times over, so it needs many rows to overtake Prim.
    if n_rows > _FEW_ROWS * 1.45 ** min(n_features, FEW_FEATURES):
        is_narrow = n_features <= FEW_FEATURES
        index = dense_index(Metric(p=p), points, LEAF_SIZE, tree=is_narrow)
        if index.nodes is not None:
            return _by_boruvka(index)
    return _by_prim(points, p)


def no_partners(n_points: int) -> Partners:
    """Return the state of points that are each a group, and have not yet been searched for."""
    groups, nearest = np.arange(n_points, dtype=np.int32), np.full(n_points, NOBODY, np.int32)
    return Partners(groups, np.full(n_points, np.inf), nearest, np.zeros(n_points))


def _by_boruvka(index: Index) -> np.ndarray:
    tree, n_rows = tree_of(index), len(index.points)
    groups, bounds, nearest, gaps = partners = no_partners(n_rows)
    edges, leaders, n_done = np.empty((n_rows - 1, 3)), np.empty(n_rows, np.int32), 0
    while n_done < len(edges):
        members = np.flatnonzero((nearest == NOBODY) & (gaps <= bounds.take(groups)))
        walk(find_partners, members, tree, partners, summary_of(tree, groups), None)
        n_done = join_groups(partners, leaders, edges, n_done)
    edges[:, :2] = index.rows[edges[:, :2].astype(np.intp)]
    return edges


def _by_prim(points: np.ndarray, p: float) -> np.ndarray:
    n_edges, step = len(points) - 1, scans_per_call(points.size)
    rows, gaps = np.arange(n_edges, dtype=np.int32), padded(np.full(n_edges, np.inf), np.inf)
    state = packed(points), rows, gaps, np.zeros(gaps.size, np.int32)
    edges = np.empty((n_edges, 3))
    for start in range(0, n_edges, step):
        grow_tree(points, p, *state, edges, start, min(start + step, n_edges))
    return edges
