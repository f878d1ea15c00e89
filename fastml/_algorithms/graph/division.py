"""Clusters from repeated sweep cuts."""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.graph.adjacency import Graph, graph_of
from fastml._algorithms.graph.eigen import lowest_eigenpairs
from fastml._algorithms.graph.sweep import Cut, best_prefix_cut
from fastml._runtime.progress import Advance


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
