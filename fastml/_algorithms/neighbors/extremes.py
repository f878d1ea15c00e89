"""Finding the few searches whose sums of powers leave float64, to be made without those sums.

A metric's unit suits the typical gap between rows. It cannot also suit a wild row, or a column so
much finer than the others that its powers vanish.
"""

from typing import Any

import numpy as np

from fastml._algorithms.neighbors.index import Index, in_row_order
from fastml._algorithms.neighbors.metric import Metric, Unreduced
from fastml._algorithms.neighbors.results import Nearest, Within, as_runs, owners
from fastml._ext.pairs import extent, has_fine_values

_SAFE_EXPONENT = 960  # of a sum that has all its digits
_DIGITS = 54  # two floats differ by nothing, or by more than 2**-54 of the greater
_SAMPLE_VALUES = 512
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
    is_close = least <= safe[0] and _has_fine_values(index, queries)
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


def _safe_range(metric: Metric) -> tuple[float, float] | None:
    """Return the distances between which all are measured well, unless all are."""
    if metric.name != "minkowski" or metric.p <= 1 or not metric.is_reduced:
        return None
    span = 2.0 ** (_SAFE_EXPONENT / metric.p)
    return metric.unit / span, metric.unit * span


def _has_fine_values(index: Index, queries: Any) -> bool:
    """Return whether the queries or a sample of the points hold values whose gaps may vanish."""
    points, bound = _values(index.points), 2.0 ** (_DIGITS - _SAFE_EXPONENT / index.metric.p)
    if queries is None:
        return has_fine_values(points, 1, bound)
    if has_fine_values(_values(queries), 1, bound):
        return True
    if type(queries) is np.ndarray and np.count_nonzero(queries) == queries.size:
        return False  # only a zero can lie so near a fine value
    step = len(points) // max(_SAMPLE_VALUES // points.shape[1], 4) + 1
    return has_fine_values(points, step, bound)


def _values(rows: Any) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.data[:, None]
