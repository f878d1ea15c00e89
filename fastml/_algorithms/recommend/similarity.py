"""Scores items by their cosine similarity to the items that a user has."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.directions import unit_rows
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.recommend.similarity import find_similar, score_pairs
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import per_thread, run_blocks

_ROUNDING = 1e-12  # ratings of both signs may cancel to as much as this


def neighbour_graph(ratings: Any, n_neighbors: int) -> Any:
    """Return CSR whose row i holds the positive similarities of the items most like column i."""
    n_items = ratings.shape[1]
    k = min(n_neighbors, n_items)
    require_memory(
        32.0 * n_items * k, f"Keeping {k:,} neighbours of each item", "Lower n_neighbors."
    )
    by_item = unit_rows(ratings.T.tocsr())[0]
    matrices = csr_parts(by_item), csr_parts(by_item.T.tocsr())
    similarities, items = np.full((n_items, k), _ROUNDING), np.zeros((n_items, k), np.int32)
    sums = per_thread(partial(np.zeros, n_items))
    # Popular items take far longer, so blocks are cut from the products that lie before each item.
    products = np.append(0, np.diff(ratings.indptr)[by_item.indices].cumsum())[by_item.indptr]

    def find(*bounds: int) -> None:
        find_similar(*matrices, *products.searchsorted(bounds), sums(), similarities, items)

    run_blocks(find, int(products[-1]), 2)
    is_kept = similarities > _ROUNDING
    edges = np.append(0, is_kept.sum(axis=1).cumsum())
    parts = np.minimum(similarities[is_kept], 1), items[is_kept], edges
    return sparse.csr_array(parts, (n_items, n_items))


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
