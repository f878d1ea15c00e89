"""From eigenvectors, or from repeated sweep cuts, to cluster labels."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fastml._algorithms.graph.adjacency import Graph, graph_of
from fastml._algorithms.graph.eigen import lowest_eigenpairs
from fastml._algorithms.graph.sweep import Cut, best_prefix_cut
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import Advance

_MOST_ROTATIONS = 30


def unit_length(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to unit length. The constant vector keeps each from being zero."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@single_threaded_blas()
def pivoted_labels(vectors: np.ndarray) -> np.ndarray:
    """Label by the axes nearest to the rows that pivoted QR picks (Damle and others, 2019)."""
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    return abs(vectors @ _nearest_rotation(vectors[pivots].T)).argmax(axis=1)


@single_threaded_blas()
def rotated_labels(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Label by the nearest axis, and turn the axes to fit, until settled (Yu and Shi, 2003)."""
    rows = unit_length(vectors / np.linalg.norm(vectors, axis=0))
    n, count = rows.shape
    axes, overlaps = [rows[np.random.RandomState(seed).randint(n)]], np.zeros(n)
    while len(axes) < count:
        overlaps += abs(rows @ axes[-1])
        axes.append(rows[overlaps.argmin()])
    labels = (rows @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MOST_ROTATIONS):
        members = sparse.csc_array((np.ones(n), labels, np.arange(n + 1)), shape=(count, n))
        before, labels = labels, (rows @ _nearest_rotation((members @ rows).T)).argmax(axis=1)
        if np.array_equal(labels, before):
            break
    return labels


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


class Division(NamedTuple):
    """Labels, the linkage matrix over the clusters, and the sparsity of the cut in each row."""

    labels: np.ndarray
    linkage: np.ndarray
    scores: np.ndarray
    converged: bool


def divide(
    graph: Graph, masses: np.ndarray, n_clusters: int, tol: float | str, advance: Advance
) -> Division:
    """Split the part with the sparsest sweep cut, until there are `n_clusters` parts.

    At least that many vertices have mass.
    """
    matrix, parts = graph.matrix(), [np.arange(graph.n_vertices)]
    cuts: dict[int, Cut] = {}
    splits: list[tuple[int, int, float]] = []
    unseen, converged = [0], True
    while len(parts) < n_clusters:
        for label in unseen:
            members = parts[label]
            if np.count_nonzero(own := masses[members]) > 1:
                part = graph_of(matrix[members][:, members], "", directed=True) if splits else graph
                pairs = lowest_eigenpairs(part, own, 2, tol)
                cuts[label] = best_prefix_cut(part, pairs.vectors[:, 1], own, "sparsity")
                converged &= pairs.converged
        label = min(cuts, key=lambda label: (cuts[label].score, label))
        cut, members = cuts.pop(label), parts[label]
        stays = cut.side == cut.side[0]
        parts[label], unseen = members[stays], [label, len(parts)]
        parts.append(members[~stays])
        splits.append((label, len(parts) - 1, cut.score))
        advance(1)

    labels = np.empty(graph.n_vertices, np.int32)
    for label, members in enumerate(parts):
        labels[members] = label
    # Undo the splits, last first. Each label stands for the node that its part has grown into.
    linkage, nodes, sizes = np.empty((len(splits), 4)), list(range(n_clusters)), [1] * n_clusters
    for row, (kept, split_off, _) in enumerate(reversed(splits)):
        sizes[kept] += sizes[split_off]
        linkage[row] = *sorted([nodes[kept], nodes[split_off]]), row + 1, sizes[kept]
        nodes[kept] = n_clusters + row
    return Division(labels, linkage, np.array([score for *_, score in splits[::-1]]), converged)
