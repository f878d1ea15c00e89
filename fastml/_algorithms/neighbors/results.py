"""What searches return."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._ext import pairs
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_ENTRY_BYTES = 16

Allow = Callable[[int], object]
"""Given how many entries a radius search needs room for so far, raises if that is too many."""


class Nearest(NamedTuple):
    """Each query's k nearest rows (intp) and their distances (float64), by distance then row."""

    distances: np.ndarray
    rows: np.ndarray


class Within(NamedTuple):
    """The rows near query i, and their distances, lie between edges[i] and edges[i + 1]."""

    distances: np.ndarray
    rows: np.ndarray
    edges: np.ndarray


def empty_nearest(n_queries: int, k: int) -> Nearest:
    """Return room for the answers, if there is any."""
    advice = "Ask for fewer neighbours, or query in batches."
    require_memory(_ENTRY_BYTES * n_queries * k, "The list of neighbours", advice)
    return Nearest(np.empty((n_queries, k)), np.empty((n_queries, k), np.intp))


def empty_heaps(n_queries: int, k: int, n_rows: int) -> Nearest:
    """Return a heap for each query, of entries that no real one follows."""
    heaps = empty_nearest(n_queries, k)
    heaps.distances.fill(np.inf)
    heaps.rows.fill(n_rows - 1)
    return heaps


def require_room(n_entries: int) -> None:
    """Refuse a radius search that finds more than memory holds."""
    advice = "Use a smaller radius, query in batches, or only count the neighbours."
    require_memory(_ENTRY_BYTES * n_entries, "The list of neighbours", advice)


def edges_of(counts: np.ndarray) -> np.ndarray:
    """Return where runs of these lengths begin, and where the last one ends."""
    edges = np.zeros(len(counts) + 1, np.intp)
    counts.cumsum(out=edges[1:])
    return edges


def sort_runs(found: Within) -> None:
    """Sort each query's entries by distance, then row."""
    n_queries = len(found.edges) - 1
    run_blocks(
        lambda start, stop: pairs.sort_runs(found.edges[start : stop + 1], *found[:2]),
        n_queries,
        item_ns=40 * len(found.rows) / n_queries,
    )


def as_runs(found: Nearest | Within) -> Within:
    """Return the same arrays, seen as one run for each query."""
    if isinstance(found, Within):
        return found
    edges = np.arange(0, found.rows.size + 1, found.rows.shape[1])
    return Within(found.distances.ravel(), found.rows.ravel(), edges)


def owners(edges: np.ndarray) -> np.ndarray:
    """Return the run to which each entry belongs."""
    return np.arange(len(edges) - 1, dtype=np.int32).repeat(np.diff(edges))


def kept(found: Within, is_kept: np.ndarray) -> Within:
    """Return only the marked entries."""
    return Within(found.distances[is_kept], found.rows[is_kept], edges_of(is_kept)[found.edges])
