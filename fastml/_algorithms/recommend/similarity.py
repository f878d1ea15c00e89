"""Scores items by their cosine similarity to the items that a user has."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.neighbors import Metric, build_index, nearest
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.recommend.votes import score_pairs
from fastml._runtime.pool import run_blocks

_ROUNDING = 1e-12  # a similarity is one minus a distance, so less than this is zero


def neighbour_graph(ratings: Any, n_neighbors: int) -> Any:
    """Return CSR whose row i holds the positive similarities of the items most like column i."""
    n_items = ratings.shape[1]
    if (k := min(n_neighbors, n_items - 1)) == 0:
        return sparse.csr_array((1, 1))
    by_item = ratings.T.tocsr()
    by_item.eliminate_zeros()
    distances, items = nearest(build_index(by_item, Metric("cosine")), None, k)
    # The search takes two items without ratings to be alike.
    is_kept = (distances < 1 - _ROUNDING) & (np.diff(by_item.indptr) > 0)[:, None]
    edges = np.append(0, is_kept.sum(axis=1).cumsum())
    return sparse.csr_array((1 - distances[is_kept], items[is_kept], edges), (n_items, n_items))


def best_items(
    graph: Any, held: np.ndarray, weights: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most n items of positive score besides those `held`, best first, and the scores."""
    starts, sizes = graph.indptr[held], graph.indptr[held + 1] - graph.indptr[held]
    entries = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
    votes = graph.data[entries] * weights.repeat(sizes)
    scores = np.bincount(graph.indices[entries], votes, graph.shape[1]).astype(float, copy=False)
    scores[held] = 0
    items = np.flatnonzero(scores > 0)
    items = items[(-scores[items]).argsort(kind="stable")[:n]]
    return items, scores[items]


def pair_scores(ratings: Any, graph: Any, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Return the score of each item for its user."""
    scores, matrices = np.empty(len(users)), (csr_parts(ratings), csr_parts(graph))

    def score(start: int, stop: int) -> None:
        score_pairs(*matrices, users[start:stop], items[start:stop], scores[start:stop])

    n_votes = (ratings.indptr[users + 1] - ratings.indptr[users]).sum() / max(len(users), 1)
    run_blocks(score, len(users), 10 + n_votes * (3 + graph.nnz / graph.shape[0] / 8))
    return scores
