"""The questions that an index answers, and the choice of method for each.

Queries are checked rows of the indexed width, dense or CSR, or None for the indexed rows
themselves. All methods on dense rows give the same bits.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors import extremes, scan, screen, walk
from fastml._algorithms.neighbors.index import Index, in_row_order
from fastml._algorithms.neighbors.metric import embed
from fastml._algorithms.neighbors.results import (
    Allow,
    Nearest,
    Within,
    kept,
    owners,
    require_room,
    sort_runs,
)
from fastml._ext import pairs
from fastml._runtime.memory import require_memory

T = TypeVar("T")
_SMALL_SCAN = 1 << 15  # values
_MEASURED_ONCE = 48  # squares in a distance; with fewer, measuring again beats keeping it
_BATCH_ENTRIES = 1 << 21
_LISTED_PER_COUNT = 150  # rows listed in the time of one more search to count them, by feature


def nearest(
    index: Index, queries: Any, k: int, *, eps: float = 0.0, include_self: bool = False
) -> Nearest:
    """Return each query's k nearest rows, each at most 1 + eps times as far as the true one.

    When the indexed rows are the queries, none is its own neighbour unless `include_self`.
    """
    n_points, drops_self = index.points.shape[0], queries is None and not include_self
    if k + drops_self > n_points:
        raise ValueError(
            f"Expected n_neighbors {'<' if drops_self else '<='} n_samples_fit, but n_neighbors = "
            f"{k}, n_samples_fit = {n_points}. Ask for fewer neighbours, or fit on more rows."
        )
    found = _nearest(index, _embedded(index, queries), k + drops_self, eps)
    if not drops_self:
        return found
    distances, rows = found.distances.ravel(), found.rows.ravel()
    pairs.drop_own(distances, rows, k)
    return Nearest(distances[: n_points * k].reshape(-1, k), rows[: n_points * k].reshape(-1, k))


def _nearest(index: Index, queries: Any, k: int, eps: float) -> Nearest:
    """Search, and then again for any queries whose neighbours were too far or near to measure."""
    found = _nearest_in_range(index, queries, k, eps)
    if (lost := extremes.mismeasured(index, queries, found)) is not None:
        again = (in_row_order(index) if queries is None else queries)[lost]
        index = extremes.unreduced(index)
        found.distances[lost], found.rows[lost] = _nearest_in_range(index, again, k, eps)
    return found


def _nearest_in_range(index: Index, queries: Any, k: int, eps: float) -> Nearest:
    if _must_scan(index, queries, k):
        return scan.scan_nearest(index, index.points if queries is None else queries, k)
    if queries is not None and walk.is_brief(index, len(queries), k):
        return walk.walk_briefly(index, queries, k, eps)
    batch = walk.batch_of(index, queries, k)
    item_ns, _ = walk.forecast(index, batch, k, eps)
    if screen.pays(index, len(batch.slots), k, item_ns):
        with suppress(screen.Unselective):
            return screen.screen_nearest(index, batch, k, item_ns)
    return walk.walk_nearest(index, batch, k, eps, item_ns)


def within(
    index: Index,
    queries: Any,
    radius: Any,
    *,
    sort: bool = False,
    include_self: bool = False,
    allow: Allow = require_room,
) -> Within:
    """Return the rows at most `radius` from each query: one radius for all, or one for each.

    They are in no promised order, unless `sort`. `include_self` is as in `nearest`.
    """
    queries = _embedded(index, queries)
    methods = scan.scan_within, screen.screen_within, _list_within
    found = _by_radius(index, queries, radius, *methods, allow)
    if extremes.mismeasured(index, queries, found) is not None:
        found = _by_radius(extremes.unreduced(index), queries, radius, *methods, allow)
    if queries is None and not include_self:
        found = kept(found, found.rows != owners(found.edges))
    if sort:
        sort_runs(found)
    return found


def _list_within(
    index: Index, batch: walk.Batch, radii: np.ndarray, item_ns: float, allow: Allow
) -> Within:
    """Walk, which measures each pair twice, unless a scan's matrix of distances costs less."""
    is_costly = index.points.shape[1] * index.metric.term_cost >= _MEASURED_ONCE
    if index.rows is None and batch.packet > 1 and is_costly:
        return scan.scan_within(index, batch.points, radii, allow)
    return walk.walk_within(index, batch, radii, item_ns, allow)


def count_within(index: Index, queries: Any, radius: Any) -> np.ndarray:
    """Return how many rows are at most `radius` from each query. A row counts itself."""
    queries = _embedded(index, queries)
    return _by_radius(
        index, queries, radius, scan.scan_counts, screen.screen_counts, walk.walk_counts
    )


def batches(sizes: np.ndarray) -> list[slice]:
    """Return runs of queries whose lists of neighbours, of these sizes, take bounded room."""
    cuts = (np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_ENTRIES)) + 1).tolist()
    return list(map(slice, [0, *cuts], [*cuts, len(sizes)])) if len(sizes) else []


def count_pairs(index: Index, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return, for each radius, how many pairs of a query and a row lie within it."""
    totals, widest = np.zeros(len(radii), np.intp), radii.max(initial=0)
    counts = count_within(index, queries, widest)
    if counts.mean() < _LISTED_PER_COUNT * queries.shape[1] * (len(radii) - 1):
        for part in batches(counts):
            distances = np.sort(within(index, queries[part], widest).distances)
            totals += distances.searchsorted(radii, "right")
        return totals
    for place, radius in enumerate(radii):
        totals[place] = (counts if radius == widest else count_within(index, queries, radius)).sum()
    return totals


def _by_radius(
    index: Index,
    queries: Any,
    radius: Any,
    by_scan: Callable[..., T],
    by_screen: Callable[..., T],
    by_walk: Callable[..., T],
    *options: Any,
) -> T:
    rows = index.points if queries is None else queries
    radii = np.full(rows.shape[0], radius, np.float64)
    index = extremes.for_radii(index, queries, radii)
    if _must_scan(index, queries):
        return by_scan(index, rows, radii, *options)
    batch = walk.batch_of(index, queries)
    item_ns, n_found = walk.forecast(index, batch, radii=radii)
    if screen.pays(index, len(radii), 0, item_ns, n_found):
        with suppress(screen.Unselective):
            return by_screen(index, batch, radii, item_ns, *options)
    return by_walk(index, batch, radii, item_ns, *options)


def distances_to(index: Index, queries: Any) -> np.ndarray:
    """Return the float64 matrix of distances from each query to each indexed row."""
    if index.rows is not None:
        index = Index(index.metric, in_row_order(index))
    embedded = index.points if queries is None else _embedded(index, queries)
    shape = embedded.shape[0], index.points.shape[0]
    require_memory(8 * shape[0] * shape[1], "The matrix of distances", "Work in batches of rows.")
    matrix = np.empty(shape)
    _fill_matrix(index, embedded, matrix)
    if extremes.is_mismeasured(index, embedded, matrix):
        _fill_matrix(extremes.unreduced(index), embedded, matrix)
    return matrix


def _fill_matrix(index: Index, queries: Any, matrix: np.ndarray) -> None:
    scan.map_blocks(
        index, queries, lambda part, block: np.copyto(matrix[part], scan.finished(index, block))
    )


def _embedded(index: Index, queries: Any) -> Any:
    if queries is None:
        return None
    if index.columns is not None:
        is_ready = getattr(queries, "format", None) == "csr" and queries.dtype == np.float64
        return embed(index.metric, queries if is_ready else sparse.csr_array(queries, dtype=float))
    if index.metric.periods is not None and sparse.issparse(queries):
        raise ValueError("boxsize needs dense rows. Convert X with X.toarray().")
    return embed(index.metric, queries)


def _must_scan(index: Index, queries: Any, k: int = 0) -> bool:
    """Return whether packets of queries cannot serve, or would be wasteful."""
    if index.columns is not None or index.metric.name == "precomputed":
        return True
    if queries is not None and not isinstance(queries, np.ndarray):
        return True
    if index.rows is not None or index.points.size < _SMALL_SCAN:
        return False
    n_queries = len(index.points if queries is None else queries)
    return n_queries < scan.FEW_QUERIES or scan.sifts(index, n_queries, k)  # threads share points
