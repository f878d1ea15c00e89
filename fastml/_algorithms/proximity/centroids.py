"""Ward and centroid linkage, from the clusters' centroids. Edges hold squared heights."""

import numpy as np

from fastml._algorithms.neighbors.tree import build_tree
from fastml._algorithms.proximity.spanning import no_partners
from fastml._algorithms.proximity.steps import merge_all, packed, padded, scans_per_call
from fastml._algorithms.proximity.walks import summary_of, walk
from fastml._kernels.proximity.packets import Tree
from fastml._kernels.proximity.rounds import LEAF_SIZE, NOBODY, find_partners, merge_mutual
from fastml._kernels.proximity.scans import Centroids, merge_centroids

_FEW_CLUSTERS = 400  # are merged sooner by scans than by rounds
_FEW_MERGES = 24  # do not repay the building of a round's tree


def centred(points: np.ndarray) -> np.ndarray:
    """Return the points less a typical value of each column, so that centroids keep digits."""
    sample = np.sort(points[:: len(points) // 32 + 1], axis=0)
    return points - sample[len(sample) // 2]


def centroid_edges(points: np.ndarray) -> np.ndarray:
    """Return the merges of centroid linkage, in order."""
    return _by_scans(centred(points), np.ones(len(points)), np.arange(len(points)), is_ward=False)


def ward_edges(points: np.ndarray) -> np.ndarray:
    """Return the merges of Ward's linkage, each after those of its two parts."""
    n_rows, centroids = len(points), centred(points)
    sizes, rows, edges = np.ones(n_rows), np.arange(n_rows), np.empty((n_rows - 1, 3))
    _, _, nearest, gaps = no_partners(n_rows)
    alive, n_done, n_merged = rows, 0, n_rows
    while alive.size > _FEW_CLUSTERS and n_merged > _FEW_MERGES:
        centroids, order, nodes, boxes = build_tree(centroids, LEAF_SIZE)
        tree, sources = Tree(centroids, nodes, boxes, 2.0), alive.take(order)
        partners, places = no_partners(alive.size), np.full(sizes.size + 1, NOBODY, np.int32)
        places[sources] = partners.groups
        partners = partners._replace(
            nearest=places.take(nearest[sources], mode="clip"), gaps=gaps[sources]
        )
        sizes, rows, nearest, gaps = sizes[sources], rows[sources], partners.nearest, partners.gaps

        spreads, is_changed = 0.5 / sizes, np.zeros(sizes.size, bool)
        members = np.flatnonzero(nearest == NOBODY)
        walk(find_partners, members, tree, partners, summary_of(tree, spreads), spreads)
        n_done = merge_mutual(partners, centroids, sizes, rows, is_changed, edges, n_done)
        alive = np.flatnonzero(sizes > 0)
        centroids, n_merged = centroids.take(alive, axis=0), sizes.size - alive.size
    edges[n_done:] = _by_scans(centroids, sizes[alive], rows[alive], is_ward=True)
    return edges


def _by_scans(
    centroids: np.ndarray, sizes: np.ndarray, rows: np.ndarray, *, is_ward: bool
) -> np.ndarray:
    n_clusters, n_features = centroids.shape
    numbers = np.arange(n_clusters)
    clusters = Centroids(
        packets=packed(centroids),
        sizes=padded(sizes, 1),
        keys=padded(np.zeros(n_clusters), np.inf),
        numbers=numbers,
        nearest=np.full(2 * n_clusters, 2 * n_clusters - 1),  # a cluster that is never born
        places=padded(numbers, -1, n_clusters),
        rows=padded(rows, -1, n_clusters),
        query=np.empty((1, n_features)),
    )
    return merge_all(merge_centroids, clusters, is_ward, n_clusters, scans_per_call(centroids.size))
