"""Linkage one merge at a time, by vector scans of packed points that shrink as they merge."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.proximity.packets import copy_lane, first_least, least_of, to_point
from fastml._kernels.proximity.sets import record
from fastml._runtime.jit import inline, kernel


@kernel
def grow_tree(
    points: np.ndarray,
    p: float,
    packets: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
    sources: np.ndarray,
    edges: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Find the edges from `start` to `stop` of a minimum spanning tree (Prim).

    The rows outside the tree fill the first places of the packets, each with its gap from the
    tree and the row at the other end. The tree starts from the last row.
    """
    for step in range(start, stop):
        n_outside = len(edges) - step
        newest = int(edges[step - 1, 1]) if step else len(edges)
        least, places = simd.splat(np.inf), simd.iota()
        for first in range(0, n_outside, LANES):
            gap, old = to_point(packets, first // LANES, points, newest, p), simd.load(gaps, first)
            is_nearer = (gap < old) & (simd.iota() + first < n_outside)
            gap = simd.where(is_nearer, gap, old)
            simd.store(gaps, first, gap)
            simd.store(sources, first, simd.where(is_nearer, newest, simd.load(sources, first)))
            places = simd.where(gap < least, simd.iota() + first, places)
            least = simd.minimum(gap, least)
        height, place = first_least(least, places)
        record(edges, step, sources[place], rows[place], height)
        last = n_outside - 1
        copy_lane(packets, last, place)
        rows[place], gaps[place], sources[place] = rows[last], gaps[last], sources[last]
        gaps[last] = np.inf


class Centroids(NamedTuple):
    """Clusters, which keep their number for life. The living fill the first places."""

    packets: np.ndarray  # by place: the centroids
    sizes: np.ndarray  # by place
    keys: np.ndarray  # by place: the distance to the nearest cluster, when last looked for
    numbers: np.ndarray  # by place
    nearest: np.ndarray  # by number: that cluster's number
    places: np.ndarray  # by number; -1 for the dead and the unborn
    rows: np.ndarray  # by number: any one of its rows
    query: np.ndarray  # room for one centroid


@inline
def _look_around(clusters: Centroids, place: int, n_alive: int, is_ward: bool) -> None:
    packets, sizes, query = clusters.packets, clusters.sizes, clusters.query
    for feature in range(query.shape[1]):
        query[0, feature] = packets[place // LANES, feature, place % LANES]
    least, places, size = simd.splat(np.inf), simd.iota(), sizes[place]
    for first in range(0, n_alive, LANES):
        gap, others = to_point(packets, first // LANES, query, 0, 2.0), simd.iota() + first
        if is_ward:
            other_sizes = simd.load(sizes, first)
            gap *= other_sizes * (2 * size) / (other_sizes + size)
        is_nearer = (gap < least) & (others != place) & (others < n_alive)
        least, places = simd.where(is_nearer, gap, least), simd.where(is_nearer, others, places)
    clusters.keys[place], other = first_least(least, places)
    clusters.nearest[clusters.numbers[place]] = clusters.numbers[other]


@kernel
def merge_centroids(
    clusters: Centroids, is_ward: bool, edges: np.ndarray, n_done: int, n_scans: int
) -> int:
    """Merge the closest clusters, for at most `n_scans` scans. Return the merges made so far.

    Of any two clusters, the one that looked around later saw the other. So the least key bounds
    every distance, and is the least distance if the cluster that it measures is still alive.
    """
    packets, sizes, keys, numbers, nearest, places, rows, _ = clusters
    for _scan in range(n_scans):
        last = len(edges) - n_done
        if last == 0:
            break
        height, place = least_of(keys, last + 1)
        other = places[nearest[numbers[place]]]
        if other >= 0:
            place, other = min(place, other), max(place, other)
            a, b, born = numbers[place], numbers[other], len(edges) + 1 + n_done
            record(edges, n_done, rows[a], rows[b], height)
            n_done += 1
            sizes[place] += sizes[other]
            for feature in range(packets.shape[1]):
                old = packets[place // LANES, feature, place % LANES]
                shift = packets[other // LANES, feature, other % LANES] - old
                new = old + shift * (sizes[other] / sizes[place])
                packets[place // LANES, feature, place % LANES] = new
            copy_lane(packets, last, other)
            sizes[other], keys[other], numbers[other] = sizes[last], keys[last], numbers[last]
            places[numbers[last]], keys[last] = other, np.inf
            places[a] = places[b] = -1
            numbers[place], places[born], rows[born] = born, place, rows[a]
        _look_around(clusters, place, len(edges) - n_done + 1, is_ward)
    return n_done
