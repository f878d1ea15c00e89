"""Linkage on a condensed matrix of distances, by Muellner's generic algorithm (2011).

Each cluster looks for its nearest only among later ones, which lie side by side in memory. Only a
merge reads down the columns, and it fetches those entries well ahead.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.packets import first_least, least_of
from fastml._kernels.proximity.sets import record
from fastml._runtime.jit import inline, kernel

SINGLE, COMPLETE, AVERAGE, CENTROID, WARD = range(5)
AHEAD = 32


class Matrix(NamedTuple):
    """Distances between clusters, each named after its first row. All arrays are padded."""

    values: np.ndarray  # the distance of a from b > a is values[offsets[a] + b]
    offsets: np.ndarray
    sizes: np.ndarray  # zero for the dead
    keys: np.ndarray  # at most the distance to any later cluster
    nearest: np.ndarray  # the later cluster that was at that distance
    alive: np.ndarray  # the living, in order


@inline
def combined(method: int, from_a: float, from_b: float, share_of_b: float) -> float:
    """Return a cluster's distance from the union of a and b (Lance and Williams)."""
    if method == AVERAGE:
        return from_a + share_of_b * (from_b - from_a)
    return max(from_a, from_b) if method == COMPLETE else min(from_a, from_b)


@inline
def _look_ahead(matrix: Matrix, a: int, n_rows: int) -> None:
    least, places = simd.splat(np.inf), simd.iota()
    for first in range(a + 1, n_rows, LANES):
        gap = simd.load(matrix.values, matrix.offsets[a] + first)
        is_nearer = (gap < least) & (simd.load(matrix.sizes, first) > 0)
        least = simd.where(is_nearer, gap, least)
        places = simd.where(is_nearer, simd.iota() + first, places)
    matrix.keys[a], matrix.nearest[a] = first_least(least, places)


@kernel
def find_nearest(matrix: Matrix, n_rows: int, start: int, stop: int) -> None:
    """Set the keys and nearest clusters of some rows."""
    for a in range(start, stop):
        _look_ahead(matrix, a, n_rows)


@inline
def _merge(matrix: Matrix, method: int, a: int, b: int, n_alive: int, n_rows: int) -> None:
    """Merge b into a < b. Clusters thus drift to the front, where columns are short."""
    values, offsets, sizes, keys, _, alive = matrix
    share = sizes[b] / (sizes[a] + sizes[b])
    sizes[a], sizes[b], keys[b] = sizes[a] + sizes[b], 0, np.inf
    place = 0
    while alive[place] < b:
        other, soon = alive[place], alive[place + AHEAD]
        simd.prefetch(values, offsets[soon] + b)
        simd.prefetch(values, offsets[min(soon, a)] + max(soon, a))
        if other != a:
            entry = offsets[min(other, a)] + max(other, a)
            values[entry] = combined(method, values[entry], values[offsets[other] + b], share)
        place += 1
    for later in range(place, n_alive):
        alive[later] = alive[later + 1]
    from_a, from_b = values[offsets[a] + b + 1 :], values[offsets[b] + b + 1 :]
    for later in range(n_rows - b - 1):
        from_a[later] = combined(method, from_a[later], from_b[later], share)


@kernel
def merge_entries(matrix: Matrix, method: int, edges: np.ndarray, n_done: int, n_scans: int) -> int:
    """Merge the closest clusters, for at most `n_scans` scans. Return the merges made so far."""
    n_rows = len(edges) + 1
    for _ in range(n_scans):
        if n_done == len(edges):
            break
        height, a = least_of(matrix.keys, n_rows)
        b = matrix.nearest[a]
        if matrix.sizes[b] > 0 and matrix.values[matrix.offsets[a] + b] <= height:
            record(edges, n_done, a, b, height)
            _merge(matrix, method, a, b, n_rows - n_done, n_rows)
            n_done += 1
        _look_ahead(matrix, a, n_rows)
    return n_done
