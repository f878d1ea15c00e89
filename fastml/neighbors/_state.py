"""The check that a stored index is safe to search."""

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors import Index, Metric
from fastml._algorithms.neighbors.metric import NAMES
from fastml._algorithms.neighbors.tree import is_well_formed
from fastml._protocol.inputs import FLOATS
from fastml._protocol.state import require, require_array, require_csr, require_indices


def check_index(index: Index, n_features: int) -> int:
    """Raise ValueError unless the index is sound. Return its number of rows."""
    require(isinstance(index, Index), "the model holds an index")
    metric, points = index.metric, index.points
    _check_metric(metric, n_features)
    width = metric.embedded_width(n_features)
    is_sparse, is_matrix = sparse.issparse(points), metric.name == "precomputed"
    if is_sparse:
        require_csr("points", points, None, width)
    else:
        require_array("points", points, FLOATS, None, width)
    n_rows = points.shape[0]
    require(n_rows > 0 and (n_rows == width or not is_matrix), "the index has its rows")
    require(_is_finite(points.data if is_sparse else points), "the points are finite")

    if is_sparse and not is_matrix:
        require_csr("columns", index.columns, width, n_rows)
        require_array("norms", index.norms, np.float64, n_rows)
        require(metric.periods is None, "sparse points are not periodic")
    else:
        require(index.columns is None and index.norms is None, "only sparse points have columns")
    if index.rows is None or is_sparse or is_matrix:
        require(
            index.rows is None and index.nodes is None and index.boxes is None, "it has no tree"
        )
    else:
        _check_tree(index)
    return n_rows


def _check_metric(metric: Metric, n_features: int) -> None:
    require(isinstance(metric, Metric) and metric.name in NAMES, "the metric is known")
    for number in metric.p, metric.unit:
        require(isinstance(number, float) and number > 0, "the power and unit are positive")
    require(metric.unit < np.inf, "the unit is finite")
    if metric.name not in ("minkowski", "sqeuclidean"):
        require(metric.periods is None and metric.scales is None, "the metric has no parameters")
    require(metric.name == "minkowski" or metric.p == 2, "only Minkowski's metric has a power")
    require(metric.name != "haversine" or n_features == 2, "places have two coordinates")
    for name, values in ("periods", metric.periods), ("scales", metric.scales):
        if values is not None:
            require_array(name, values, np.float64, n_features)
    require(metric.periods is None or (metric.periods > 0).all(), "the periods are positive")


def _check_tree(index: Index) -> None:
    n_rows, width = index.points.shape
    require_array("rows", index.rows, np.int32, n_rows)
    require_indices("rows", index.rows, 0, n_rows)
    is_listed = np.zeros(n_rows, bool)
    is_listed[index.rows] = True
    require(is_listed.all(), "the tree lists each row once")
    require_array("nodes", index.nodes, np.int32, None, 3)
    require(is_well_formed(index.nodes, n_rows), "the nodes form a tree")
    require_array("boxes", index.boxes, index.points.dtype.type, len(index.nodes), 2, width)
    require(_is_finite(index.boxes), "the boxes are finite")


def _is_finite(values: np.ndarray) -> bool:
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())
