"""The index, and the choice of whether it holds a tree."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors.metric import EUCLIDEAN, Metric, embed, in_safe_units, reduce_rows
from fastml._algorithms.neighbors.results import empty_nearest
from fastml._algorithms.neighbors.tree import build_tree
from fastml._ext.search import PACKET, Searcher

LEAF_SIZE = 30
_ROWS_PER_FEATURE = 80  # with fewer, scanning is as quick as walking
_CHEAP_FEATURES = 32  # up to here, a tree costs little to build and keep even if it goes unused
_SAMPLE_ROWS = 2048


class Index(NamedTuple):
    """Rows prepared for search. With no tree, `points` may be the caller's own array."""

    metric: Metric
    points: Any  # the embedded rows, dense or CSR
    # A k-d tree. points[i] is row rows[i]. Node 0 is the root, and node n holds the points from
    # nodes[n, 0] to nodes[n, 1], which span boxes[n, 0] to boxes[n, 1]. Its children are n + 1
    # and nodes[n, 2], which is 0 in a leaf.
    rows: Any = None
    nodes: Any = None
    boxes: Any = None
    # For sparse points: their transpose as CSR, and each one's reduced distance from zero.
    columns: Any = None
    norms: Any = None


def build_index(
    X: Any, metric: Metric = EUCLIDEAN, *, leaf_size: int = LEAF_SIZE, tree: bool = False
) -> Index:
    """Index checked rows, dense or CSR. `tree` demands a tree for dense rows, pay or not."""
    metric = in_safe_units(metric, X)
    points = embed(metric, X)
    if metric.name == "precomputed":
        return Index(metric, points)
    if not isinstance(points, np.ndarray):
        points = sparse.csr_array(points, dtype=np.float64)
        return Index(metric, points, columns=points.T.tocsr(), norms=sparse_norms(metric, points))
    if tree or _tree_may_pay(metric, points):
        return Index(metric, *build_tree(points, leaf_size))
    return Index(metric, points)


def sparse_norms(metric: Metric, points: Any) -> np.ndarray:
    """Return each embedded row's reduced distance from zero."""
    if metric.name == "cosine" or metric.p == np.inf:  # exact for the one, unused for the other
        return np.ones(points.shape[0])
    with np.errstate(over="ignore"):
        return reduce_rows(np.add, abs(points.data) ** metric.p, points.indptr)


def _tree_may_pay(metric: Metric, points: np.ndarray) -> bool:
    """Judge wide rows by how much of a sample's tree a few searches visit."""
    n_rows, n_features = points.shape
    if n_features <= _CHEAP_FEATURES:
        return n_rows > _ROWS_PER_FEATURE * n_features
    if n_rows < 2 * _SAMPLE_ROWS:
        return False
    sample = Index(metric, *build_tree(points[:: n_rows // _SAMPLE_ROWS].copy(), LEAF_SIZE))
    queries = sample.points[:: len(sample.points) // PACKET][:PACKET].astype(np.float64)
    slots = np.arange(PACKET, dtype=np.int32)
    work = Searcher(sample, 2).nearest(queries, slots, *empty_nearest(PACKET, 2), packet=1)
    return work < 0.2 * PACKET * len(sample.points)


def in_row_order(index: Index) -> Any:
    """Return the embedded rows in their original order."""
    if index.rows is None:
        return index.points
    points = np.empty_like(index.points)
    points[index.rows] = index.points
    return points
