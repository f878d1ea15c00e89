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
from fastml._runtime.pool import per_thread, run_blocks

_MOST_PROBES = 8


class Batch(NamedTuple):
    """Embedded queries, near ones together, and the place of each in the answer."""

    points: np.ndarray
    slots: np.ndarray

    def part(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some of the queries as a Searcher takes them."""
        return self.points[start:stop].astype(np.float64, copy=False), self.slots[start:stop]


def batch_of(index: Index, queries: np.ndarray | None) -> Batch:
    """Order embedded queries for a walk. None stands for the index's own rows."""
    if queries is None:
        if index.rows is not None:
            return Batch(index.points, index.rows)
        queries = index.points
    if index.rows is None or len(queries) <= PACKET:
        return Batch(queries, np.arange(len(queries), dtype=np.int32))
    return Batch(*arrange(queries, PACKET)[:2])


def query_ns(index: Index, batch: Batch, k: int = 0, radii: np.ndarray | None = None) -> float:
    """Estimate the time of one query for the k nearest, or within `radii`, by trying a few."""
    n_queries, n_features = batch.points.shape
    work = float(len(index.points))
    if index.rows is not None:
        n_probes = min(n_queries // (16 * PACKET) + 1, _MOST_PROBES)
        middles = (2 * np.arange(n_probes) + 1) * (n_queries // PACKET) // (2 * n_probes)
        picks = np.minimum((PACKET * middles[:, None] + np.arange(PACKET)).ravel(), n_queries - 1)
        probes = batch.points[picks].astype(np.float64), np.arange(len(picks), dtype=np.int32)
        if radii is None:
            work = Searcher(index, k).nearest(*probes, *empty_nearest(len(picks), k))
        else:
            counts = np.zeros(len(picks), np.intp)
            work = Searcher(index).within(*probes, radii[batch.slots[picks]], counts)
        work /= n_probes
    term_ns = 0.6 if index.metric.p in (1, 2, np.inf) else 200
    return work * (2 + term_ns * n_features) / PACKET + 20 * k


def walk_nearest(index: Index, batch: Batch, k: int, eps: float, item_ns: float) -> Nearest:
    """Return each query's k nearest rows."""
    found = empty_nearest(len(batch.slots), k)
    _share(batch, item_ns, lambda: Searcher(index, k, eps).nearest, *found)
    return found


def walk_counts(index: Index, batch: Batch, radii: np.ndarray, item_ns: float) -> np.ndarray:
    """Return how many rows lie within each query's radius."""
    counts = np.zeros(len(batch.slots), np.intp)
    _share(batch, item_ns, lambda: Searcher(index).within, radii, counts)
    return counts


def walk_within(index: Index, batch: Batch, radii: np.ndarray, item_ns: float) -> Within:
    """Return the rows within each query's radius. Counting first sizes the answer exactly."""
    edges = edges_of(walk_counts(index, batch, radii, item_ns))
    require_room(total := int(edges[-1]))
    distances, rows = np.empty(total), np.empty(total, np.intp)
    item_ns += 8 * total / len(batch.slots)
    _share(
        batch, item_ns, lambda: Searcher(index).within, radii, edges[:-1].copy(), distances, rows
    )
    return Within(distances, rows, edges)


def _share(
    batch: Batch, item_ns: float, make: Callable[[], Callable[..., int]], *arguments: np.ndarray
) -> None:
    search = per_thread(make)
    run_blocks(
        lambda start, stop: search()(*batch.part(start, stop), *arguments),
        len(batch.slots),
        item_ns,
        multiple_of=PACKET,
    )
