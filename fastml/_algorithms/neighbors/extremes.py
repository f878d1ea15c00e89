"""Finding the few searches whose sums of powers leave float64, to be made without those sums.

A metric's unit suits the typical gap between rows. It cannot also suit a wild row, or a column so
much finer than the others that its powers vanish.
"""

import math
from typing import Any

import numpy as np

from fastml._algorithms.neighbors.index import Index, in_row_order
from fastml._algorithms.neighbors.metric import Metric, Unreduced
from fastml._algorithms.neighbors.results import Nearest, Within, as_runs, owners
from fastml._ext.pairs import extent, has_fine_values
from fastml._ext.search import Searcher
from fastml._runtime.pool import checkpoint

_SAFE_EXPONENT = 960  # of a sum that has all its digits
_ROOMY_EXPONENT = 920  # of a term, such that weighted sums of them stay finite
_DIGITS = 54  # two floats differ by nothing, or by more than 2**-54 of the greater
_VALUES_PER_WALK, _VALUES_PER_ROW = 4096, 1024  # are read in the time of a walk, or of a slice
_COMPARED_VALUES = 1 << 20


def unreduced(index: Index) -> Index:
    """Return the same index, under a metric that no scale troubles."""
    return index._replace(metric=Unreduced(*index.metric))


def for_radii(index: Index, queries: Any, radii: np.ndarray) -> Index:
    """Return the index that can tell which rows lie within these radii of embedded queries."""
    if (safe := _safe_range(index.metric)) is None:
        return index
    least, greatest = (radii.item(),) * 2 if radii.size == 1 else extent(radii[:, None])
    is_vast = greatest > safe[1] and (radii[radii > safe[1]] < np.inf).any()
    if is_vast or (least <= safe[0] and _has_fine_values(index, queries)):
        return unreduced(index)
    return index


def mismeasured(index: Index, queries: Any, found: Nearest | Within) -> np.ndarray | None:
    """Return the embedded queries with a distance that overflowed or underflowed, if any has."""
    if (safe := _safe_range(index.metric)) is None:
        return None
    least, greatest = extent(
        found.distances if type(found) is Nearest else found.distances[:, None]
    )
    is_close = least <= safe[0] and _has_fine_values(index, *_close(queries, found, safe[0]))
    if not is_close and greatest < np.inf:
        return None

    distances, rows, edges = as_runs(found)
    is_wrong, query_of = np.isinf(distances), owners(edges)
    if is_close:  # only a copy of the query is rightly so near
        points, close = in_row_order(index), np.flatnonzero(distances <= safe[0])
        queries = points if queries is None else queries
        size = _COMPARED_VALUES * points.shape[0] // max(points.size, 1) + 1
        for some in np.split(close, range(size, len(close), size)):
            differences = (queries[query_of[some]] != points[rows[some]]).sum(axis=1)
            is_wrong[some] = np.ravel(differences) > 0
    return np.unique(query_of[is_wrong]) if is_wrong.any() else None


def is_mismeasured(index: Index, queries: Any, matrix: np.ndarray) -> bool:
    """Return whether any distance from embedded queries to all points may have left float64."""
    if (safe := _safe_range(index.metric)) is None:
        return False
    if matrix.max() == np.inf:
        return True
    if not len(close := np.flatnonzero(matrix <= safe[0])):
        return False
    if len(close) < len(matrix):
        queries = queries[close // matrix.shape[1]]
    return _has_fine_values(index, queries)


def magnified(index: Index) -> Index:
    """Return an index without a tree in a smaller unit, if that saves squares from vanishing."""
    metric, points = index[:2]
    if _safe_range(metric) is None or not _holds_fine_values(points, metric):
        return index
    room = int(_ROOMY_EXPONENT / metric.p) - math.frexp(abs(points).max())[1]
    exponent = max(min(room, math.frexp(metric.unit)[1] + 1000), 0)
    unit = math.ldexp(metric.unit, -exponent)
    return Index(Metric(p=metric.p, unit=unit), np.ldexp(points, exponent))


def _safe_range(metric: Metric) -> tuple[float, float] | None:
    """Return the distances between which all are measured well, unless all are."""
    if metric.name != "minkowski" or metric.p <= 1 or not metric.is_reduced:
        return None
    span = 2.0 ** (_SAFE_EXPONENT / metric.p)
    return metric.unit / span, metric.unit * span


def _close(queries: Any, found: Nearest | Within, limit: float) -> tuple[Any, np.ndarray]:
    """Return the queries that may have found a row within the limit, and those rows."""
    is_close = found.distances <= limit
    rows = found.rows[is_close]
    if type(found) is Nearest and type(queries) is np.ndarray and len(rows) < len(queries):
        queries = queries[is_close[:, 0]]
    return queries, rows


def _has_fine_values(index: Index, queries: Any, rows: np.ndarray | None = None) -> bool:
    """Return whether the queries, or the points that matter, hold values whose gaps may vanish.

    Given `rows`, no others matter.
    """
    metric, points = index[:2]
    if queries is None:
        return _holds_fine_values(points, metric)
    if _holds_fine_values(queries, metric):
        return True
    is_dense = type(queries) is np.ndarray
    if is_dense and not np.count_nonzero(queries == 0):
        return False  # only a zero can lie so near a fine value
    if index.rows is not None:
        if is_dense and len(queries) * _VALUES_PER_WALK < points.size:
            return _has_near_copies(index, queries)
    elif rows is not None and len(rows) * _VALUES_PER_ROW < points.size:
        points = _values_of(points, rows)
    return _holds_fine_values(points, metric)


def _has_near_copies(index: Index, queries: np.ndarray) -> bool:
    """Ask the tree, by the greatest gap, for points that differ from a query by fine values."""
    by_gaps = index._replace(metric=Metric(p=np.inf, periods=index.metric.periods))
    searcher, n = Searcher(by_gaps, checkpoint, packet=1), len(queries)
    counts, slots = np.zeros(2 * n, np.intp), np.arange(2 * n, dtype=np.int32)
    radii = np.repeat([0, _fine_bound(index.metric)], n)
    searcher.within(np.concatenate([queries, queries], dtype=np.float64), slots, radii, counts)
    return bool((counts[:n] < counts[n:]).any())


def _values_of(points: Any, rows: np.ndarray) -> np.ndarray:
    if isinstance(points, np.ndarray):
        return points.take(rows, axis=0)
    edges = points.indptr  # SciPy's indexing would take as long as the search
    return np.concatenate([points.data[edges[row] : edges[row + 1]] for row in rows.tolist()])


def _holds_fine_values(rows: Any, metric: Metric) -> bool:
    values = rows if isinstance(rows, np.ndarray) else rows.data
    return has_fine_values(values.ravel(), _fine_bound(metric))


def _fine_bound(metric: Metric) -> float:
    return 2.0 ** (_DIGITS - _SAFE_EXPONENT / metric.p)
