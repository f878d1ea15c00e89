"""Searches by packets of queries, through a dense index's tree or across all of its points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._algorithms.neighbors.index import Index
from fastml._algorithms.neighbors.results import (
    Nearest,
    Within,
    edges_of,
    empty_nearest,
    require_room,
)
from fastml._algorithms.neighbors.tree import arrange
from fastml._ext.search import PACKET, Searcher
from fastml._runtime.cpu import REGISTER_BYTES
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_ROWS_APART = 150
_FEWEST_PROBED = 4  # packets; trying one of fewer would cost more than it could save
_MOST_PROBES = 8


class Batch(NamedTuple):
    """Embedded queries, near ones together, and the place of each in the answer."""

    points: np.ndarray
    slots: np.ndarray
    packet: int = PACKET  # how many travel together

    def part(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some of the queries as a Searcher takes them."""
        return self.points[start:stop].astype(np.float64, copy=False), self.slots[start:stop]


def batch_of(index: Index, queries: np.ndarray | None, k: int = 0) -> Batch:
    """Order embedded queries, or the index's own rows, for a search of k rows or by radius."""
    if index.rows is None or queries is None:
        points = index.points if queries is None else queries
        return Batch(points, _in_order(points) if index.rows is None else index.rows)
    n_points, n_features = index.points.shape
    # Queries far apart in a tree that prunes well would only lead each other astray.
    if k and n_points > max((_ROWS_APART + 4 * k) * len(queries), 8 * 4**n_features):
        return Batch(queries, _in_order(queries), packet=1)
    if len(queries) <= PACKET:
        return Batch(queries, _in_order(queries))
    return Batch(*arrange(queries, PACKET)[:2])


def _in_order(queries: np.ndarray) -> np.ndarray:
    return np.arange(len(queries), dtype=np.int32)


def query_ns(
    index: Index, batch: Batch, k: int = 0, eps: float = 0, radii: np.ndarray | None = None
) -> float:
    """Estimate the time of one query for the k nearest, or within `radii`."""
    (n_queries, n_features), packet = batch.points.shape, batch.packet
    n_packets = -(-n_queries // packet)
    if index.rows is None:
        work = float(len(index.points))
    elif n_packets < _FEWEST_PROBED:
        work = min(len(index.points), (100 + 10 * k) * 2.0 ** min(n_features, 64))
    else:
        n_probes = min(n_packets // 32 + 1, _MOST_PROBES)
        middles = (2 * np.arange(n_probes) + 1) * n_packets // (2 * n_probes)
        picks = (packet * middles[:, None] + np.arange(packet)).ravel()
        probes = batch.points[picks].astype(np.float64), _in_order(picks)
        searcher = Searcher(index, checkpoint, k, eps, packet)
        if radii is None:
            work = searcher.nearest(*probes, *empty_nearest(len(picks), k)) / n_probes
        else:
            counts = np.zeros(len(picks), np.intp)
            work = searcher.within(*probes, radii[batch.slots[picks]], counts) / n_probes
    term_ns = 36 / REGISTER_BYTES if index.metric.is_vectorized else 100
    return (work * (2 + term_ns * n_features) + 250 * k) * n_packets / n_queries


def walk_nearest(index: Index, batch: Batch, k: int, eps: float, item_ns: float) -> Nearest:
    """Return each query's k nearest rows."""
    found = empty_nearest(len(batch.slots), k)
    searcher = per_thread(lambda: Searcher(index, checkpoint, k, eps, batch.packet))
    _share(batch, item_ns, lambda queries, slots: searcher().nearest(queries, slots, *found))
    return found


def walk_counts(
    index: Index,
    batch: Batch,
    radii: np.ndarray,
    item_ns: float,
    check_total: Callable[[int], object] = int,
) -> np.ndarray:
    """Return how many rows lie within each query's radius. `check_total` sees the sum grow."""
    counts, searcher, total = (
        np.zeros(len(radii), np.intp),
        per_thread(lambda: Searcher(index, checkpoint)),
        0,
    )

    def count(queries: np.ndarray, slots: np.ndarray) -> None:
        nonlocal total
        searcher().within(queries, slots, radii, counts)
        n_found = int(counts[slots].sum())
        total += n_found
        check_total(total)

    _share(batch, item_ns, count)
    return counts


def walk_within(index: Index, batch: Batch, radii: np.ndarray, item_ns: float) -> Within:
    """Return the rows within each query's radius. Counting first sizes the answer exactly."""
    edges = edges_of(walk_counts(index, batch, radii, item_ns, require_room))
    total, places, searcher = (
        edges[-1],
        edges[:-1].copy(),
        per_thread(lambda: Searcher(index, checkpoint)),
    )
    distances, rows = np.empty(total), np.empty(total, np.intp)
    _share(
        batch,
        item_ns + 8 * total / len(radii),
        lambda queries, slots: searcher().within(queries, slots, radii, places, distances, rows),
    )
    return Within(distances, rows, edges)


def _share(
    batch: Batch, item_ns: float, search: Callable[[np.ndarray, np.ndarray], object]
) -> None:
    run_blocks(
        lambda start, stop: search(*batch.part(start, stop)),
        len(batch.slots),
        item_ns,
        multiple_of=batch.packet,
    )
