"""Searches that read whole rows of the distance matrix: sparse, precomputed, or for few queries."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors.index import Index
from fastml._algorithms.neighbors.results import (
    Allow,
    Nearest,
    Within,
    as_runs,
    edges_of,
    empty_heaps,
    kept,
    owners,
    require_room,
    sort_runs,
)
from fastml._ext import pairs, sift
from fastml._ext.search import PACKET, reduced_radii
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.neighbors.sparse import measure_sparse
from fastml._runtime.pool import run_blocks

T = TypeVar("T")
_BLOCK_ENTRIES = 1 << 16  # stays in the cache between measuring and choosing
FEW_QUERIES = 4  # fewer would leave most lanes of a packet idle
_ROWS_PER_SIFTED = 40  # for each neighbour wanted; with fewer, too many pass the sieve
_FEWEST_SPARED = 1 << 15  # values, beyond the twelve in each row that a sieve's own steps cost
_SIFT_NS = 0.12  # for each feature


def sifts(index: Index, n_queries: int, k: int) -> bool:
    """Return whether dense points are best sifted for each query on its own."""
    metric, (n_points, n_features) = index.metric, index.points.shape
    if metric.periods is not None or n_points < _ROWS_PER_SIFTED * k:
        return False
    if metric.term_cost > 1:  # a sieve of greatest gaps spares most of the slow powers
        return not metric.is_reduced and n_features >= sift.FEWEST_FEATURES
    return n_queries < FEW_QUERIES and n_points * (n_features - 12 * n_queries) >= _FEWEST_SPARED


def map_blocks(
    index: Index,
    queries: Any,
    use: Callable[[slice, np.ndarray], T],
    k: int = 0,
    limits: np.ndarray | None = None,
) -> list[T]:
    """Return `use(some queries, their reduced distances from index.points)` for all of them.

    Given k, or a limit for each query, the distances beyond those may be infinite.
    """
    n_points, n_features = index.points.shape
    if index.metric.name == "precomputed":
        pair_ns, height = 1.0, 1

        def measure(part: slice) -> np.ndarray:
            return np.ascontiguousarray(queries[part], np.float64)

    elif index.columns is None:
        pair_ns, height = 1 + n_features * _term_ns(index), 4 * PACKET

        def measure(part: slice) -> np.ndarray:
            some = queries[part].toarray() if sparse.issparse(queries) else queries[part]
            some = some.astype(np.float64, copy=False)
            if (k or limits is not None) and sifts(index, len(some), k):
                return _sift_dense(index, some, k, None if limits is None else limits[part])
            return _measure_dense(index, some)

    else:
        p, power = index.metric.p, index.metric.slow_power
        row_sizes = index.points.nnz / n_points, queries.nnz / queries.shape[0]
        pair_ns, height = 3 + (0.2 if power is None and p < np.inf else 10) * max(row_sizes), 1
        sides = csr_parts(queries), index.metric.name == "cosine"
        stored = csr_parts(index.points), index.norms, csr_parts(index.columns), p, power

        def measure(part: slice) -> np.ndarray:
            block = np.empty((part.stop - part.start, n_points))
            measure_sparse(*sides, part.start, *stored, index.metric.is_reduced, block)
            return block

    width = n_points if index.columns is not None else max(n_points, n_features)
    height = max(_BLOCK_ENTRIES // width, min(height, 64 * _BLOCK_ENTRIES // width), 1)

    if queries.shape[0] == 1:
        return [use(slice(0, 1), measure(slice(0, 1)))]

    def task(start: int, stop: int) -> list[T]:
        parts = (slice(first, min(first + height, stop)) for first in range(start, stop, height))
        return [use(part, measure(part)) for part in parts]

    step = min(height, 4 * PACKET) if index.columns is None else 1
    done = run_blocks(task, queries.shape[0], pair_ns * n_points, multiple_of=step)
    return [result for results in done for result in results]


def _term_ns(index: Index) -> float:
    return 0.06 * index.metric.term_cost


def _measure_dense(index: Index, queries: np.ndarray) -> np.ndarray:
    points = index.points
    block = np.empty((len(queries), len(points)))
    run_blocks(
        lambda a, b: pairs.measure_block(index.metric, queries, points[a:b], block[:, a:b]),
        len(points),
        item_ns=points.shape[1] * (0.3 + len(queries) * _term_ns(index)),
        multiple_of=PACKET,
    )
    return block


def _sift_dense(index: Index, queries: np.ndarray, k: int, limits: np.ndarray | None) -> np.ndarray:
    points = index.points
    block = np.full((len(queries), len(points)), np.inf)

    def task(start: int, stop: int) -> None:
        for i, query in enumerate(queries):
            limit = np.inf if limits is None else limits.item(i)
            sift.sift(index.metric, query, points[start:stop], limit, k, block[i, start:stop])

    run_blocks(task, len(points), len(queries) * points.shape[1] * _SIFT_NS)
    return block


def finished(index: Index, reduced: np.ndarray) -> np.ndarray:
    """Turn contiguous reduced distances into distances, in place."""
    if index.metric.name != "precomputed":  # those may be the user's own array
        pairs.finish(index.metric, reduced.reshape(-1))
    return reduced


def from_heaps(index: Index, heaps: Nearest) -> Nearest:
    """Sort and finish heaps of reduced distances, in place."""
    sort_runs(as_runs(heaps))
    finished(index, heaps.distances)
    return heaps


def scan_nearest(index: Index, queries: Any, k: int) -> Nearest:
    """Return each query's k nearest rows."""
    distances, rows = heaps = empty_heaps(queries.shape[0], k, index.points.shape[0])
    if _is_graph(index, queries):
        if (fewest := np.diff(queries.indptr).min()) < k:
            raise ValueError(
                f"{k} neighbors per sample are required, but some rows of the precomputed graph "
                f"hold only {fewest}. Ask for fewer, or compute the graph with more."
            )
        columns, values = queries.indices.astype(np.int32), queries.data.astype(np.float64)
        pairs.offer_pairs(owners(queries.indptr), columns, values, distances, rows)
    else:
        map_blocks(
            index,
            queries,
            lambda part, block: pairs.offer_block(block, index.rows, distances[part], rows[part]),
            k,
        )
    return from_heaps(index, heaps)


def scan_counts(index: Index, queries: Any, radii: np.ndarray) -> np.ndarray:
    """Return how many rows lie within each query's radius."""
    if _is_graph(index, queries):
        return np.diff(scan_within(index, queries, radii).edges)
    limits = reduced_radii(index.metric, radii)[:, None]

    def count(part: slice, block: np.ndarray) -> np.ndarray:
        return np.count_nonzero(block <= limits[part], axis=1)

    return np.concatenate(map_blocks(index, queries, count, limits=limits))


def scan_within(
    index: Index, queries: Any, radii: np.ndarray, allow: Allow = require_room
) -> Within:
    """Return the rows within each query's radius."""
    if _is_graph(index, queries):
        graph = Within(queries.data.astype(float), queries.indices.astype(np.intp), queries.indptr)
        return kept(graph, graph.distances <= radii[owners(graph.edges)])
    limits, n_found = reduced_radii(index.metric, radii)[:, None], 0

    def collect(part: slice, block: np.ndarray) -> tuple[np.ndarray, ...]:
        nonlocal n_found
        places = np.flatnonzero(block <= limits[part])
        n_found += len(places)
        allow(2 * n_found)  # the parts, and their concatenation
        owner, column = np.divmod(places, block.shape[1])
        rows = column if index.rows is None else index.rows[column].astype(np.intp)
        return (
            finished(index, block.ravel()[places]),
            rows,
            np.bincount(owner, minlength=len(block)),
        )

    parts = map_blocks(index, queries, collect, limits=limits)
    distances, rows, counts = map(np.concatenate, zip(*parts, strict=True))
    return Within(distances, rows, edges_of(counts))


def _is_graph(index: Index, queries: Any) -> bool:
    return index.metric.name == "precomputed" and sparse.issparse(queries)
