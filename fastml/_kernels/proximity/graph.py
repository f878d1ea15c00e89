"""Linkage in which only clusters that a graph connects may merge.

Link e has the halves 2 e and 2 e + 1, each in the list of the cluster at one of its ends. Keys
bound the links as in `scans.merge_centroids`, and a tournament finds the least.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.proximity.matrix import CENTROID, WARD, combined
from fastml._kernels.proximity.sets import record
from fastml._runtime.jit import inline, kernel


class Links(NamedTuple):
    """Clusters, each named after one of its rows, and the links between them."""

    ends: np.ndarray  # by half: its cluster
    following: np.ndarray  # by half: the next in its list, or -1
    lengths: np.ndarray  # by link; infinite once it is dropped
    heads: np.ndarray  # by cluster: the first half in its list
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
    ends, following, lengths, heads = links.ends, links.following, links.lengths, links.heads
    half, heads[cluster], least, n_read = heads[cluster], -1, np.inf, 1
    while half >= 0:
        after, link = following[half], half >> 1
        links.seen[ends[half ^ 1]] = -1
        if lengths[link] < np.inf:
            following[half], heads[cluster] = heads[cluster], half
            if has_moved and method >= CENTROID:
                lengths[link] = _centroid_length(links, method, cluster, ends[half ^ 1])
            if lengths[link] < least:
                least, links.shortest[cluster] = lengths[link], half
        half, n_read = after, n_read + 1
    _set_key(links, cluster, least)
    return n_read


@inline
def _absorb(links: Links, method: int, a: int, b: int) -> None:
    """Move b's links to a. Two links to the same cluster become one."""
    ends, following, lengths, heads, sizes, centroids, _, _, seen, _ = links
    share = sizes[b] / (sizes[a] + sizes[b])
    sizes[a] += sizes[b]
    for feature in range(centroids.shape[1]):
        centroids[a, feature] += share * (centroids[b, feature] - centroids[a, feature])
    half = heads[a]
    while half >= 0:
        if lengths[half >> 1] < np.inf:
            seen[ends[half ^ 1]] = half >> 1
        half = following[half]
    half = heads[b]
    while half >= 0:
        after, link, twin = following[half], half >> 1, seen[ends[half ^ 1]]
        if twin < 0:
            ends[half], following[half], heads[a] = a, heads[a], half
        elif lengths[link] < np.inf:
            lengths[twin] = combined(method, lengths[link], lengths[twin], share)
            lengths[link] = np.inf
        half = after
    _set_key(links, b, np.inf)


@kernel
def list_links(links: Links) -> None:
    """Put each half in the list of its cluster, and set up the tournament."""
    for half in range(links.ends.size):
        links.following[half], links.heads[links.ends[half]] = links.heads[links.ends[half]], half
    n_rows = links.keys.size
    for node in range(2 * n_rows - 1, 0, -1):
        links.winners[node] = node - n_rows if node >= n_rows else links.winners[2 * node]


@kernel
def merge_links(links: Links, method: int, edges: np.ndarray, n_done: int, n_reads: int) -> int:
    """Merge along the shortest links, reading about `n_reads`. Return the merges made so far."""
    while n_reads > 0 and n_done < len(edges):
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
