"""Euclidean searches that screen all pairs in bytes, and measure the survivors exactly."""

import math
from collections.abc import Callable

import numpy as np

from fastml._algorithms.neighbors.index import Index
from fastml._algorithms.neighbors.metric import Metric
from fastml._algorithms.neighbors.results import (
    Allow,
    Nearest,
    Within,
    edges_of,
    empty_heaps,
    require_room,
)
from fastml._algorithms.neighbors.scan import finished, from_heaps
from fastml._algorithms.neighbors.walk import Batch, walk_nearest
from fastml._ext import pairs
from fastml._ext.search import PACKET, reduced_radii
from fastml._kernels.common import byte_tile
from fastml._kernels.neighbors.screen import MARGIN, RANK_LANES, Pairs, Queries, screen_panel
from fastml._runtime.cpu import REGISTER_BYTES
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_CHUNK_BYTES = 1 << 23  # of codes held at a time
_LIST_PAIRS = 1 << 15  # for a small k; pairs that wait longer are more often outdone
_WORTH_NS = 1e6  # a quicker search is not worth setting up, or compiling, the screen
_SURVIVOR_NS = 12
_ROUGH_EPS = 10

Take = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
"""Given some pairs: the queries' slots, the rows and the squared distances. Any thread calls it."""


class Unselective(Exception):
    """The codes tell so few points apart that measuring all pairs exactly is quicker."""


def pays(index: Index, n_queries: int, k: int, walk_ns: float, n_within: float = 0) -> bool:
    """Return whether screening should beat a walk that takes `walk_ns` for each query."""
    n_points, n_features = index.points.shape
    if not index.metric.sums_squares:
        return False
    if n_features > byte_tile.MOST_FEATURES or n_queries * walk_ns < _WORTH_NS:
        return False
    # About half of those that pass owe it to rounding.
    n_survivors = 2 * (k * (math.log(n_points / k) + 1) if k else n_within)
    query_ns = n_points * _pair_ns(n_features) + n_survivors * (_survivor_ns(n_features) + k / 16)
    return n_points * (5 + n_features / 3) + n_queries * query_ns < n_queries * walk_ns


def _pair_ns(n_features: int) -> float:
    return (12 + n_features) / (REGISTER_BYTES * (6 if byte_tile.IS_FAST else 1.5))


def _survivor_ns(n_features: int) -> float:
    return _SURVIVOR_NS + n_features / 10


def screen_nearest(index: Index, batch: Batch, k: int, walk_ns: float) -> Nearest:
    """Return each query's k nearest rows."""
    if index.rows is None:
        limits = np.full(len(batch.slots), np.inf)
    else:  # a glance at the tree finds k rows that few others beat
        squared = index._replace(metric=Metric("sqeuclidean"))
        limits = walk_nearest(squared, batch, k, _ROUGH_EPS, walk_ns / 8).distances[:, -1].copy()
    heaps = empty_heaps(len(batch.slots), k, len(index.points))

    def offer(slots: np.ndarray, rows: np.ndarray, squares: np.ndarray) -> None:
        pairs.offer_pairs(slots, rows, squares, *heaps)

    _screen(index, batch, k, limits, offer, walk_ns)
    return from_heaps(index, heaps)


def screen_counts(index: Index, batch: Batch, radii: np.ndarray, walk_ns: float) -> np.ndarray:
    """Return how many rows lie within each query's radius."""
    limits, counts = reduced_radii(index.metric, radii), np.zeros(len(radii), np.intp)

    def count(slots: np.ndarray, rows: np.ndarray, squares: np.ndarray) -> None:
        np.add.at(counts, slots[squares <= limits[slots]], 1)

    _screen(index, batch, 0, limits, count, walk_ns)
    return counts


def screen_within(
    index: Index, batch: Batch, radii: np.ndarray, walk_ns: float, allow: Allow = require_room
) -> Within:
    """Return the rows within each query's radius."""
    limits, parts, n_found = reduced_radii(index.metric, radii), [], 0

    def collect(slots: np.ndarray, rows: np.ndarray, squares: np.ndarray) -> None:
        nonlocal n_found
        is_near = squares <= limits[slots]
        parts.append((slots[is_near], rows[is_near], squares[is_near]))
        n_found += len(slots)
        allow(3 * n_found)  # the parts, their concatenation and the answer

    _screen(index, batch, 0, limits, collect, walk_ns)
    slots, rows, squares = map(np.concatenate, zip(*parts, strict=True))
    order = slots.argsort(kind="stable")
    edges = edges_of(np.bincount(slots, minlength=len(radii)))
    return Within(finished(index, squares[order]), rows[order].astype(np.intp), edges)


def _screen(
    index: Index, batch: Batch, k: int, limits: np.ndarray, take: Take, walk_ns: float
) -> None:
    """Give `take` every pair that is within its query's limit and, if k > 0, its k nearest."""
    n_points, n_features = index.points.shape
    grid = byte_tile.choose_grid(index.points)
    size = max(_CHUNK_BYTES // max(2 * n_features, 8 * k, 32), PACKET)
    for start in range(0, len(batch.slots), size):
        points, slots = batch.part(start, start + size)
        codes = _quantized(points, *grid)
        ranked = np.full((len(slots), 1 + -(-k // RANK_LANES) * RANK_LANES), np.inf)
        ranked[:, 0] = 0
        panels = byte_tile.pack_byte_panels(codes, n_features)
        queries = Queries(points, codes, panels, grid[1], k, limits[slots], ranked)
        chunk = _CHUNK_BYTES // max(n_features, 32)
        for first in range(0, n_points, chunk):
            rows = np.arange(first, min(first + chunk, n_points), dtype=np.int32)
            some = Index(index.metric, index.points[first : first + chunk], rows)
            if index.rows is not None:
                some = some._replace(rows=index.rows[rows])
            _screen_chunk(some, _quantized(some.points, *grid), queries, slots, take, walk_ns)


def _screen_chunk(
    chunk: Index,
    codes: byte_tile.ByteRows,
    queries: Queries,
    slots: np.ndarray,
    take: Take,
    walk_ns: float,
) -> None:
    n_points, n_features = chunk.points.shape
    n_panels, _, width = queries.panels.shape
    rounding = float(codes.rounding.max())
    own_pairs = per_thread(lambda: _empty_pairs(width, _LIST_PAIRS * min(1 + queries.k // 16, 16)))

    def task(first: int, stop: int) -> None:
        found, n_survivors = own_pairs(), 0
        for panel in range(first, stop):
            start = 0
            while start < n_points:
                checkpoint()
                start, n = screen_panel(queries, panel, chunk.points, codes, rounding, start, found)
                n_survivors += n
                if n_survivors * _survivor_ns(n_features) > (stop - first) * width * walk_ns:
                    raise Unselective
                query_of = found.query_of[:n]
                is_near = found.squares[:n] <= queries.limits[query_of] * MARGIN
                query_of, point_of = query_of[is_near], found.point_of[:n][is_near]
                squares = pairs.measure_pairs(queries.points, chunk.points, query_of, point_of)
                take(slots[query_of], chunk.rows[point_of], squares)

    run_blocks(task, n_panels, width * n_points * _pair_ns(n_features))


def _empty_pairs(width: int, size: int) -> Pairs:
    query_of, point_of = np.empty((2, size), np.int32)
    return Pairs(
        query_of, point_of, np.empty(size), np.empty(width, np.int32), np.empty(4, np.int64)
    )


def _quantized(X: np.ndarray, origin: np.ndarray, scale: float) -> byte_tile.ByteRows:
    codes = byte_tile.empty_byte_rows(*X.shape)
    run_blocks(
        lambda start, stop: byte_tile.quantize(X, origin, scale, codes, start, stop),
        len(X),
        item_ns=5 + X.shape[1] / 4,
    )
    return codes
