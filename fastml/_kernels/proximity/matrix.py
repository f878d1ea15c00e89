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
    """Distances between clusters, each named after its last row. All arrays are padded."""

    values: np.ndarray  # the distance of a from b > a is values[offsets[a] + b]
    offsets: np.ndarray
    sizes: np.ndarray  # zero for the dead
    keys: np.ndarray  # at most the distance to any later cluster
    nearest: np.ndarray  # the later cluster that was at that distance
    alive: np.ndarray  # the living, in order


class Merge(NamedTuple):
    """The union of clusters a and b."""

    size: float
    share_of_a: float
    height: float


@inline
def combined(method: int, from_a: float, from_b: float, share_of_a: float) -> float:
    """Return a cluster's distance from the union of a and b (Lance and Williams)."""
    if method == AVERAGE:
        return from_b + share_of_a * (from_a - from_b)
    return max(from_a, from_b) if method == COMPLETE else min(from_a, from_b)


@inline
def _updated(method: int, from_a: float, from_b: float, size: int, merge: Merge) -> float:
    """Return `combined` for a cluster of some size. CENTROID and WARD work on squares."""
    if method < CENTROID:
        return combined(method, from_a, from_b, merge.share_of_a)
    mean = combined(AVERAGE, from_a, from_b, merge.share_of_a)
    if method == CENTROID:
        return mean - merge.share_of_a * (1 - merge.share_of_a) * merge.height
    return mean + size / (merge.size + size) * (from_a + from_b - merge.height - mean)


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
def fill_rows(
    matrix: Matrix, start: int, stop: int, source: np.ndarray, starts: np.ndarray
) -> None:
    """Set up some rows, given the place in `source` of each one's distances from later rows."""
    n_rows = matrix.offsets.size
    for a in range(start, stop):
        row, given = matrix.values[matrix.offsets[a] + a + 1 :], source[starts[a - start] :]
        for later in range(n_rows - a - 1):
            row[later] = given[later]
        _look_ahead(matrix, a, n_rows)


@inline
def _merge(matrix: Matrix, method: int, a: int, b: int, n_alive: int, n_rows: int) -> None:
    """Merge a into b > a, updating b's distances from the clusters before, between and after."""
    values, offsets, sizes, keys, nearest, alive = matrix
    size = float(sizes[a] + sizes[b])
    merge = Merge(size, sizes[a] / size, values[offsets[a] + b])
    sizes[a], sizes[b], keys[a] = 0, sizes[a] + sizes[b], np.inf
    place = 0
    while alive[place] < a:
        other = alive[place]
        simd.prefetch(values, offsets[alive[place + AHEAD]] + a)
        simd.prefetch(values, offsets[alive[place + AHEAD]] + b)
        entry = offsets[other] + b
        gap = _updated(method, values[offsets[other] + a], values[entry], sizes[other], merge)
        values[entry] = gap
        if method == CENTROID and gap < keys[other]:  # no other linkage brings clusters closer
            keys[other], nearest[other] = gap, b
        place += 1
    for later in range(place, n_alive):
        alive[later] = alive[later + 1]
    while alive[place] < b:
        other = alive[place]
        simd.prefetch(values, offsets[alive[place + AHEAD]] + b)
        entry = offsets[other] + b
        gap = _updated(method, values[offsets[a] + other], values[entry], sizes[other], merge)
        values[entry] = gap
        if gap < keys[other]:
            keys[other], nearest[other] = gap, b
        place += 1
    from_a, from_b = values[offsets[a] + b + 1 :], values[offsets[b] + b + 1 :]
    for later in range(n_rows - b - 1):
        from_b[later] = _updated(method, from_a[later], from_b[later], sizes[b + 1 + later], merge)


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
            a = b
        _look_ahead(matrix, a, n_rows)
    return n_done
