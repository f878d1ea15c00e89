"""The index, and the choice of whether it holds a tree."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.directions import reduce_rows
from fastml._algorithms.neighbors.metric import EUCLIDEAN, Metric, embed, in_safe_units
from fastml._algorithms.neighbors.results import empty_nearest
from fastml._algorithms.neighbors.tree import build_tree
from fastml._ext.search import Searcher
from fastml._runtime.pool import checkpoint

LEAF_SIZE = 30
_ROWS_PER_FEATURE = 80  # with fewer, scanning is as quick as walking
_SURE_FEATURES = 10  # up to here, a tree pays on any data
_CHEAP_FEATURES = 32  # and up to here it costs little to try one
_SAMPLE_ROWS = 2048
_UNIT_STEP = 900  # of the exponent of a sum; one that overflowed then keeps all its digits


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
        return _sparse_index(metric, sparse.csr_array(points, dtype=np.float64))
    if tree:
        return Index(metric, *build_tree(points, leaf_size))
    return _tree_if_it_pays(metric, points, leaf_size) or Index(metric, points)


def _sparse_index(metric: Metric, points: Any) -> Index:
    return Index(metric, points, columns=points.T.tocsr(), norms=_sparse_norms(metric, points))


def _sparse_norms(metric: Metric, points: Any) -> np.ndarray:
    """Return each embedded row's reduced distance from zero."""
    if metric.name == "cosine" or not metric.is_reduced:  # exact for the one, unused for the other
        return np.ones(points.shape[0])
    with np.errstate(over="ignore"):
        return reduce_rows(np.add, abs(points.data) ** metric.p, points.indptr)


def _tree_if_it_pays(metric: Metric, points: np.ndarray, leaf_size: int) -> Index | None:
    """Judge by how much of the tree a few searches visit; for wide rows, first on a sample."""
    n_rows, n_features = points.shape
    if n_rows <= _ROWS_PER_FEATURE * min(n_features, _CHEAP_FEATURES):
        return None
    if n_features > (_CHEAP_FEATURES if metric.term_cost == 1 else _SURE_FEATURES):
        sample = points[:: max(n_rows // _SAMPLE_ROWS, 4)].copy()
        if not _prunes(Index(metric, *build_tree(sample, LEAF_SIZE))):
            return None
    index = Index(metric, *build_tree(points, leaf_size))
    return index if n_features <= _SURE_FEATURES or _prunes(index) else None


def _prunes(index: Index) -> bool:
    """Return whether a typical search does less than half of the work of a scan."""
    n_rows, found = len(index.points), empty_nearest(1, 3)
    searcher = Searcher(index, checkpoint, k=3, packet=1)
    slot, n_short = np.zeros(1, np.int32), 0
    for row in n_rows // 4, n_rows // 2, 3 * n_rows // 4:
        query = index.points[row : row + 1].astype(np.float64)
        n_short += searcher.nearest(query, slot, *found) < n_rows / 2
    return n_short >= 2


def in_larger_unit(index: Index) -> Index | None:
    """Return an index that measures embedded rows whose sums of powers overflow in this one.

    Return None if only distances that float64 cannot hold come out as infinite.
    """
    metric = index.metric
    if metric.name != "minkowski" or not metric.is_reduced:
        return None
    if math.log2(metric.unit) + 1024 / metric.p >= 1024:
        return None
    ratio = np.float64(2.0 ** int(_UNIT_STEP / max(metric.p, 1)))
    periods = None if metric.periods is None else metric.periods / ratio
    metric = Metric(p=metric.p, periods=periods, unit=metric.unit * ratio)
    if index.columns is not None:
        return _sparse_index(metric, index.points / ratio)
    boxes = None if index.boxes is None else index.boxes / ratio
    return index._replace(metric=metric, points=index.points / ratio, boxes=boxes)


def in_row_order(index: Index) -> Any:
    """Return the embedded rows in their original order."""
    if index.rows is None:
        return index.points
    points = np.empty_like(index.points)
    points[index.rows] = index.points
    return points
