"""Exact neighbours from an index for each block. Merges keep the order of the blocks."""

from typing import Any

import numpy as np

from fastml._algorithms.neighbors import Index, Nearest, Within, nearest, within
from fastml._algorithms.neighbors.results import edges_of, owners


def nearest_in(index: Index, first_row: int, queries: Any, k: int, eps: float) -> Nearest:
    """Return up to k neighbours from a block that starts at `first_row`. None queries itself."""
    n_rows = index.points.shape[0]
    if queries is None and n_rows == 1:
        return Nearest(np.empty((1, 0)), np.empty((1, 0), np.intp))
    distances, rows = nearest(index, queries, min(k, n_rows - (queries is None)), eps=eps)
    return Nearest(distances, rows + first_row)


def merge_nearest(k: int, parts: list[Nearest]) -> Nearest:
    """Return the k nearest of all; a stable sort gives ties to the lowest row."""
    distances, rows = map(np.hstack, zip(*parts, strict=True))
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    return Nearest(*(np.take_along_axis(part, order, axis=1) for part in (distances, rows)))


def within_in(index: Index, first_row: int, queries: Any, radii: np.ndarray) -> Within:
    """Return the rows near each query in a block that starts at `first_row`."""
    found = within(index, queries, radii)
    return found._replace(rows=found.rows + first_row)


def merge_within(parts: list[Within]) -> Within:
    """Return each query's rows from all the parts."""
    distances, rows, edges = zip(*parts, strict=True)
    order = np.concatenate(list(map(owners, edges))).argsort(kind="stable")
    counts = np.diff(edges).sum(axis=0)
    return Within(np.concatenate(distances)[order], np.concatenate(rows)[order], edges_of(counts))
