"""Lloyd's iteration in a kernel's feature space (Dhillon, Guan and Kulis, 2004).

A centre is a weighted mean of rows, so all that is needed is each cluster's weighted sum of kernel
values with each row. Only the rows that change cluster update those sums.
"""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.gram import Gram, Groups
from fastml._runtime.pool import checkpoint
from fastml._runtime.progress import Advance


class Partition(NamedTuple):
    """Each row's nearest centre. The centres are the means of the clusters in `members`."""

    labels: np.ndarray
    members: np.ndarray
    center_norms: np.ndarray
    inertia: float
    n_iter: int
    converged: bool


def seed_labels(gram: Gram, weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's nearest among k rows picked by greedy k-means++."""
    diagonal, n = gram.diagonal(), weights.size
    write_rows = gram.row_writer(np.arange(n), np.float64)
    labels, closest, chances = np.zeros(n, np.intp), np.full(n, np.inf), weights
    for cluster in range(k):
        totals = np.cumsum(chances if chances.any() else weights)
        draws = rng.random(2 + int(np.log(k)) if cluster else 1) * totals[-1]
        trials = totals.searchsorted(draws, "right").clip(max=n - 1)
        write_rows(trials, values := np.empty((trials.size, n)))
        distances = np.maximum(diagonal + diagonal[trials, None] - 2 * values, 0)
        best = distances[(np.minimum(distances, closest) * weights).sum(axis=1).argmin()]
        labels[best < closest] = cluster
        closest = np.minimum(closest, best)
        chances = weights * closest
    return labels


def cluster_sums(
    gram: Gram, columns: np.ndarray, weights: np.ndarray, clusters: np.ndarray, k: int
) -> np.ndarray:
    """Return the sum of weights * K[:, columns] over each cluster, shaped (cluster, row)."""
    order = np.argsort(clusters, kind="stable")
    groups = Groups(clusters[order].searchsorted(np.arange(k + 1)), np.arange(k)[:, None])
    return gram.product(weights[order][None], None, columns[order], np.float64, groups)


def center_scores(sums: np.ndarray, masses: np.ndarray, center_norms: np.ndarray) -> np.ndarray:
    """Return squared distances to the centres, less each row's own squared norm."""
    return center_norms[:, None] - sums * (2 / np.where(masses > 0, masses, 1))[:, None]


def lloyd(
    gram: Gram, weights: np.ndarray, labels: np.ndarray, k: int, max_iter: int, advance: Advance
) -> Partition:
    """Move rows to their nearest centre until no weighted row moves."""
    diagonal, rows = gram.diagonal(), np.arange(weights.size)
    sums, n_iter = cluster_sums(gram, rows, weights, labels, k), 0
    while True:
        checkpoint()
        advance(1)
        members, masses, n_iter = labels, np.bincount(labels, weights, k), n_iter + 1
        within = np.bincount(members, weights * sums[members, rows], k)
        norms = np.divide(within, masses**2, out=np.full(k, np.inf), where=masses > 0)
        scores = center_scores(sums, masses, norms)
        nearest = scores.argmin(axis=0)
        distances = np.maximum(diagonal + scores[nearest, rows], 0)
        labels = nearest.copy()
        if empty := np.flatnonzero(masses == 0).tolist():  # each takes one of the farthest rows
            farthest = np.argsort(-distances * (weights > 0), kind="stable")[: len(empty)]
            is_apart = distances[farthest] * (weights[farthest] > 0) > 1e-12 * abs(diagonal).max()
            labels[farthest[is_apart]] = empty[: is_apart.sum()]
        moved = np.flatnonzero((labels != members) & (weights > 0))
        if moved.size == 0 or n_iter == max_iter:
            inertia = float((weights * distances).sum())
            return Partition(nearest, members, norms, inertia, n_iter, moved.size == 0)
        signed = np.concatenate([weights[moved], -weights[moved]])
        clusters = np.concatenate([labels[moved], members[moved]])
        sums = sums + cluster_sums(gram, np.tile(moved, 2), signed, clusters, k)
