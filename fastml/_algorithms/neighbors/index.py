"""The index, and the choice of whether it holds a tree."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors.metric import EUCLIDEAN, Metric, embed, in_safe_units
from fastml._algorithms.neighbors.results import empty_nearest
from fastml._algorithms.neighbors.tree import build_tree
from fastml._ext.pairs import measure_block
from fastml._ext.search import Searcher
from fastml._kernels.common.csr import Csr, csr_parts
from fastml._kernels.neighbors.sparse import count_columns, fill_columns, place_columns
from fastml._runtime.pool import available_threads, checkpoint, run_tasks

LEAF_SIZE = 30
_ROWS_PER_FEATURE = 80  # with fewer, scanning is as quick as walking
_SURE_FEATURES = 10  # up to here, a tree pays on any data
_CHEAP_FEATURES = 32  # and up to here it costs little to try one
_SAMPLE_ROWS = 2048
# Shares of the way through the rows. Even steps would meet each sorted cluster only once.
_GLANCE = np.sort(np.random.default_rng(0).random(256))
_GLANCE_PROBES = 8
_LEAST_CONTRAST = 2.5  # of a typical distance with the least, as in about ten dimensions
_TIGHT_CONTRAST, _FEW_MATES = 10, 8  # the same, for a cluster with fewer rows in the glance
_MODEL_LEAF_SIZE = 8
_SURE_SHARE, _HOPELESS_SHARE = 0.28, 0.6  # of a model tree, visited by one search
_NODE_WORK = 6  # a Searcher counts a branch, which is every other node, as twelve points
_FEWEST_PART_ENTRIES = 1 << 18  # with fewer, threads lose their time to shared cache lines
_MOST_PART_ENTRIES = 1 << 24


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
    return dense_index(metric, points, leaf_size, tree=tree)


def dense_index(metric: Metric, points: np.ndarray, leaf_size: int, *, tree: bool) -> Index:
    """Index rows that are already embedded, in the metric's unit."""
    if tree:
        return Index(metric, *build_tree(points, leaf_size))
    return _tree_if_it_pays(metric, points, leaf_size) or Index(metric, points)


def _sparse_index(metric: Metric, points: Any) -> Index:
    """Transpose by a counting sort. Each part of the rows has its own places in every column."""
    (n_rows, n_columns), n_entries, rows = points.shape, points.nnz, csr_parts(points)
    n_parts = max(available_threads(), n_entries // _MOST_PART_ENTRIES)
    n_parts = max(min(n_parts, n_entries // max(n_columns, _FEWEST_PART_ENTRIES)), 1)
    cuts = [n_rows * part // n_parts for part in range(n_parts + 1)]
    places, norms = np.zeros((n_parts, n_columns), rows.indptr.dtype), np.empty(n_rows)
    indptr = np.empty(n_columns + 1, places.dtype)
    columns = Csr(indptr, np.empty_like(rows.indices), np.empty_like(rows.data))
    powers = (metric.p, metric.slow_power) if metric.is_reduced else (1.0, None)

    def count(i: int) -> None:
        count_columns(rows.indices[rows.indptr[cuts[i]] : rows.indptr[cuts[i + 1]]], places[i])

    def fill(i: int) -> None:
        fill_columns(rows, cuts[i], cuts[i + 1], places[i], columns, *powers, norms)

    run_tasks(count, n_parts)
    place_columns(places, indptr)
    run_tasks(fill, n_parts)
    if metric.name == "cosine" or not metric.is_reduced:  # exact for the one, unused for the other
        norms.fill(1)
    transpose = sparse.csr_array(columns[::-1], (n_columns, n_rows))
    return Index(metric, points, columns=transpose, norms=norms)


def _tree_if_it_pays(metric: Metric, points: np.ndarray, leaf_size: int) -> Index | None:
    """Judge by how much of the tree a few searches visit; for wide rows, first on samples."""
    n_rows, n_features = points.shape
    if n_rows <= _ROWS_PER_FEATURE * min(n_features, _CHEAP_FEATURES):
        return None
    is_cheap = n_features <= (_CHEAP_FEATURES if metric.term_cost == 1 else _SURE_FEATURES)
    if not is_cheap and not _may_prune(metric, points):
        return None
    index = Index(metric, *build_tree(points, leaf_size))
    return index if n_features <= _SURE_FEATURES or _prunes(index) else None


def _may_prune(metric: Metric, points: np.ndarray) -> bool:
    """Glance at whether any row has a neighbour that stands out, and only then try a sample."""
    glance = points.take(np.unique((_GLANCE * len(points)).astype(np.intp)), axis=0)
    probes = glance[:: len(glance) // _GLANCE_PROBES + 1].astype(np.float64)
    squares = np.empty((len(probes), len(glance)))
    measure_block(EUCLIDEAN, probes, glance, squares)
    squares.sort()
    nearest, second, beyond, typical = squares[:, [1, 2, _FEW_MATES, len(glance) // 2]].T
    if (nearest < beyond / _TIGHT_CONTRAST**2).any():
        return True  # a sample would thin such small clusters out of sight
    # Ties betray categories, which a tree parts well even at a low contrast.
    if ((typical / _LEAST_CONTRAST**2 < nearest) & (nearest < second)).all():
        return False
    return _sample_prunes(metric, points[:: max(len(points) // _SAMPLE_ROWS, 4)])


def _sample_prunes(metric: Metric, sample: np.ndarray) -> bool:
    """Settle clear cases on a scale model, with a quarter of the rows in all and in each leaf."""
    if metric.p < np.inf:  # by the greatest gap alone, a model foretells too little
        model = Index(metric, *build_tree(sample[::4].copy(), _MODEL_LEAF_SIZE))
        share = _typical_work(model, k=2) / (len(model.points) + _NODE_WORK * len(model.nodes))
        if not _SURE_SHARE < share < _HOPELESS_SHARE:
            return share <= _SURE_SHARE
    return _prunes(Index(metric, *build_tree(sample.copy(), LEAF_SIZE)))


def _prunes(index: Index) -> bool:
    """Return whether a typical search does less than half of the work of a scan."""
    return _typical_work(index, k=3) < len(index.points) / 2


def _typical_work(index: Index, k: int) -> int:
    """Return the median work with which three points find their k nearest, themselves included."""
    n_rows, found = len(index.points), empty_nearest(1, k)
    searcher, slot = Searcher(index, checkpoint, k=k, packet=1), np.zeros(1, np.int32)
    queries = index.points[[n_rows // 4, n_rows // 2, 3 * n_rows // 4]].astype(np.float64)
    return sorted(searcher.nearest(query[None], slot, *found) for query in queries)[1]


def in_row_order(index: Index) -> Any:
    """Return the embedded rows in their original order."""
    if index.rows is None:
        return index.points
    points = np.empty_like(index.points)
    points[index.rows] = index.points
    return points
