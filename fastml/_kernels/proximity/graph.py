"""Linkage in which only clusters that a graph connects may merge.

Link e has the halves 2 e and 2 e + 1, each in the list of the cluster at one of its ends. Keys
bound the links as in `scans.merge_centroids`, and a tournament finds the least. Lists are runs of
one array, since following a chain would wait for memory at every step.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.proximity.matrix import CENTROID, WARD, combined
from fastml._kernels.proximity.sets import record
from fastml._runtime.jit import inline, kernel


class Links(NamedTuple):
    """Clusters, each named after one of its rows, and the links between them."""

    ends: np.ndarray  # by half: its cluster
    lengths: np.ndarray  # by link; infinite once it is dropped
    halves: np.ndarray  # the lists, and room for twice as many halves
    runs: np.ndarray  # by cluster: where its list starts and stops; last, where the room starts
    sizes: np.ndarray
    centroids: np.ndarray
    keys: np.ndarray  # by cluster: the length of its shortest link, when last looked for
    shortest: np.ndarray  # by cluster: its half of that link, or -1
    seen: np.ndarray  # by cluster: its link to the one being merged, or -1
    winners: np.ndarray  # the tournament: node i beats 2 i and 2 i + 1, and the leaves come last


@inline
def _set_key(links: Links, cluster: int, key: float) -> None:
    keys, winners = links.keys, links.winners
    keys[cluster], node = key, (keys.size + cluster) >> 1
    while node:
        left, right = winners[2 * node], winners[2 * node + 1]
        winners[node] = right if keys[right] < keys[left] else left
        node >>= 1


@inline
def _centroid_length(links: Links, method: int, a: int, b: int) -> float:
    total, sizes = 0.0, links.sizes
    for feature in range(links.centroids.shape[1]):
        gap = links.centroids[a, feature] - links.centroids[b, feature]
        total += gap * gap
    return total * (2 * sizes[a] * sizes[b] / (sizes[a] + sizes[b])) if method == WARD else total


@inline
def _look_around(links: Links, method: int, cluster: int, has_moved: bool) -> int:
    """Find a cluster's shortest link, and unlist the dropped ones. Return how many it read."""
    ends, lengths, halves = links.ends, links.lengths, links.halves
    start, stop = links.runs[cluster, 0], links.runs[cluster, 1]
    least, place = np.inf, start
    for half in halves[start:stop]:
        link = half >> 1
        links.seen[ends[half ^ 1]] = -1
        if lengths[link] < np.inf:
            halves[place], place = half, place + 1
            if has_moved and method >= CENTROID:
                lengths[link] = _centroid_length(links, method, cluster, ends[half ^ 1])
            if lengths[link] < least:
                least, links.shortest[cluster] = lengths[link], half
    links.runs[cluster, 1] = place
    _set_key(links, cluster, least)
    return 1 + stop - start


@inline
def _absorb(links: Links, method: int, a: int, b: int) -> None:
    """List the links of both anew, as a's. Two links to the same cluster become one."""
    ends, lengths, halves, runs, sizes, centroids, _, _, seen, _ = links
    share = sizes[b] / (sizes[a] + sizes[b])
    sizes[a] += sizes[b]
    for feature in range(centroids.shape[1]):
        centroids[a, feature] += share * (centroids[b, feature] - centroids[a, feature])
    start = place = runs[-1, 0]
    for half in halves[runs[a, 0] : runs[a, 1]]:
        if lengths[half >> 1] < np.inf:
            seen[ends[half ^ 1]], halves[place], place = half >> 1, half, place + 1
    for half in halves[runs[b, 0] : runs[b, 1]]:
        link, twin = half >> 1, seen[ends[half ^ 1]]
        if twin < 0:
            ends[half], halves[place], place = a, half, place + 1
        elif lengths[link] < np.inf:
            lengths[twin] = combined(method, lengths[link], lengths[twin], share)
            lengths[link] = np.inf
    runs[a, 0], runs[a, 1], runs[-1, 0] = start, place, place
    _set_key(links, b, np.inf)


@inline
def _list_anew(links: Links) -> None:
    """List each cluster's halves from the start of the array, by a counting sort."""
    ends, runs, place = links.ends, links.runs, 0
    for cluster in range(len(runs)):
        runs[cluster, 1] = 0
    for half in range(ends.size):
        runs[ends[half], 1] += links.lengths[half >> 1] < np.inf
    for cluster in range(len(runs)):
        runs[cluster, 0], runs[cluster, 1], place = place, place, place + runs[cluster, 1]
    for half in range(ends.size):
        if links.lengths[half >> 1] < np.inf:
            links.halves[runs[ends[half], 1]] = half
            runs[ends[half], 1] += 1


@kernel
def merge_links(links: Links, method: int, edges: np.ndarray, n_done: int, n_reads: int) -> int:
    """Merge along the shortest links, reading about `n_reads`. Return the merges made so far."""
    while n_reads > 0 and n_done < len(edges):
        if links.runs[-1, 0] + links.ends.size > links.halves.size:  # a merge might lack room
            _list_anew(links)
            n_reads -= links.ends.size
        a = links.winners[1]
        half = links.shortest[a]
        is_current = half >= 0 and links.lengths[half >> 1] <= links.keys[a]
        if is_current:
            record(edges, n_done, a, links.ends[half ^ 1], links.lengths[half >> 1])
            n_done += 1
            links.lengths[half >> 1] = np.inf
            _absorb(links, method, a, links.ends[half ^ 1])
        n_reads -= _look_around(links, method, a, is_current)
    return n_done
