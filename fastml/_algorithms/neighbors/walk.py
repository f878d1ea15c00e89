"""Searches by packets of queries, through a dense index's tree or across all of its points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._algorithms.neighbors.index import Index
from fastml._algorithms.neighbors.results import (
    Allow,
    Nearest,
    Within,
    edges_of,
    empty_nearest,
    require_room,
)
from fastml._algorithms.neighbors.tree import arrange
from fastml._ext.search import PACKET, Searcher, can_shortlist
from fastml._runtime.cpu import REGISTER_BYTES
from fastml._runtime.pool import checkpoint, per_thread, run_blocks

_ROWS_APART = 60  # for each query, besides its k: with more, queries do better alone
_LONGEST_LISTS = 1 << 14  # of neighbours; a packet's lists of more would outgrow the cache
_FEWEST_PROBED = 4  # packets; trying one of fewer would cost more than it could save
_FEWEST_PROBED_POINTS = 30_000  # the same, for all that a search is guessed to measure
_MOST_PROBES = 8
_BRIEF_TERMS = 1 << 20
_MOST_UNCOUNTED = 1 << 15  # points; a lone query is given room for them all


class Batch(NamedTuple):
    """Embedded queries, near ones together, and the place of each in the answer."""

    points: np.ndarray
    slots: np.ndarray
    packet: int = PACKET  # how many travel together
    shortlists: bool = False  # whether float32 picks the few points that are measured exactly

    def part(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some of the queries as a Searcher takes them."""
        return self.points[start:stop].astype(np.float64, copy=False), self.slots[start:stop]


def batch_of(index: Index, queries: np.ndarray | None, k: int = 0) -> Batch:
    """Order embedded queries, or the index's own rows, for a search of k rows or by radius."""
    points = index.points if queries is None else queries
    packet = 1 if _travel_alone(index, len(points), k) else PACKET
    if index.rows is None:
        shortlists = k > 0 and len(points) > PACKET and can_shortlist(index, k)
        return Batch(points, _in_order(points), packet, shortlists)
    if queries is None:
        return Batch(points, index.rows, packet)
    if packet == 1 or len(points) <= PACKET:
        return Batch(points, _in_order(points), packet)
    return Batch(*arrange(points, PACKET)[:2])


def _travel_alone(index: Index, n_queries: int, k: int) -> bool:
    if n_queries == 1 or k > _LONGEST_LISTS:
        return True
    # Queries far apart in a tree that prunes well would only lead each other astray.
    n_points, n_features = index.points.shape
    are_apart = k > 0 and n_points > (_ROWS_APART + k) * n_queries
    return are_apart and index.rows is not None and n_points > 32 * 2**n_features


def _in_order(queries: np.ndarray) -> np.ndarray:
    return np.arange(len(queries), dtype=np.int32)


def forecast(
    index: Index, batch: Batch, k: int = 0, eps: float = 0, radii: np.ndarray | None = None
) -> tuple[float, float]:
    """Estimate the nanoseconds of one query, and how many rows it finds within any `radii`."""
    (n_queries, n_features), packet = batch.points.shape, batch.packet
    n_packets, n_found = -(-n_queries // packet), 0.0
    work = min(len(index.points), (100 + 10 * k) * 2.0 ** min(n_features, 64))
    if index.rows is None:
        work = len(index.points) / (3 if batch.shortlists else 1)
    elif n_packets < _FEWEST_PROBED:  # trust the tree: so few could not repay a screen
        work = min(work, len(index.points) / 8)
    elif k == 0 or n_packets * work >= _FEWEST_PROBED_POINTS:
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
            n_found = counts.sum() / len(picks)
    term_ns, rank_ns = (36 / REGISTER_BYTES, 250) if packet > 1 else (0.4, 60)
    packet_ns = work * (2 + term_ns * index.metric.term_cost * n_features) + rank_ns * k
    return packet_ns * n_packets / n_queries, n_found


def walk_nearest(index: Index, batch: Batch, k: int, eps: float, item_ns: float) -> Nearest:
    """Return each query's k nearest rows."""
    found = empty_nearest(len(batch.slots), k)
    searcher = per_thread(
        lambda: Searcher(index, checkpoint, k, eps, batch.packet, batch.shortlists)
    )
    _share(batch, item_ns, lambda queries, slots: searcher().nearest(queries, slots, *found))
    return found


def is_brief(index: Index, n_queries: int, k: int) -> bool:
    """Return whether to plan a search for the nearest would cost more than it could save."""
    if index.rows is not None:
        return n_queries == 1
    return n_queries * (index.points.size * index.metric.term_cost + 256 * k) <= _BRIEF_TERMS


def walk_briefly(index: Index, queries: np.ndarray, k: int, eps: float) -> Nearest:
    """Return each query's k nearest rows, in one call on this thread."""
    n_queries = len(queries)
    packet = 1 if n_queries == 1 else PACKET
    found, shortlists = empty_nearest(n_queries, k), n_queries > PACKET and can_shortlist(index, k)
    searcher = Searcher(index, checkpoint, k, eps, packet, shortlists)
    searcher.nearest(queries.astype(np.float64, copy=False), _in_order(queries), *found)
    return found


def walk_counts(
    index: Index, batch: Batch, radii: np.ndarray, item_ns: float, allow: Allow = int
) -> np.ndarray:
    """Return how many rows lie within each query's radius."""
    counts, total = np.zeros(len(radii), np.intp), 0
    searcher = per_thread(lambda: Searcher(index, checkpoint, packet=batch.packet))

    def count(queries: np.ndarray, slots: np.ndarray) -> None:
        nonlocal total
        searcher().within(queries, slots, radii, counts)
        n_found = int(counts[slots].sum())
        total += n_found
        allow(total)

    _share(batch, item_ns, count)
    return counts


def walk_within(
    index: Index, batch: Batch, radii: np.ndarray, item_ns: float, allow: Allow = require_room
) -> Within:
    """Return the rows within each query's radius. Counting first sizes the answer exactly."""
    if len(radii) == 1 and len(index.points) <= _MOST_UNCOUNTED:
        edges, size = np.zeros(2, np.intp), len(index.points)
        room = np.empty(size), np.empty(size, np.intp)
        Searcher(index, checkpoint, packet=1).within(*batch.part(0, 1), radii, edges[1:], *room)
        return Within(room[0][: edges[1]].copy(), room[1][: edges[1]].copy(), edges)
    edges = edges_of(walk_counts(index, batch, radii, item_ns, allow))
    places, distances, rows = edges[:-1].copy(), np.empty(edges[-1]), np.empty(edges[-1], np.intp)
    searcher = per_thread(lambda: Searcher(index, checkpoint, packet=batch.packet))
    _share(
        batch,
        item_ns + 8 * len(rows) / len(radii),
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
