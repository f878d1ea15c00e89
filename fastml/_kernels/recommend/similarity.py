"""The graph of similar items, and the scores that it gives."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import inline, kernel


@kernel
def find_similar(
    by_item: Csr,
    by_user: Csr,
    start: int,
    stop: int,
    sums: np.ndarray,
    similarities: np.ndarray,
    items: np.ndarray,
) -> None:
    """Offer the products of the items start:stop with all others to their rows of the results.

    Each row is a heap with its worst first. Only items that share a user are met, so the time does
    not depend on how many others there are. `sums` has a zero for each item, before and after.
    """
    for item in range(start, stop):
        own, n_products = range(by_item.indptr[item], by_item.indptr[item + 1]), 0
        for entry in own:
            user, rating = by_item.indices[entry], by_item.data[entry]
            for other in range(by_user.indptr[user], by_user.indptr[user + 1]):
                sums[by_user.indices[other]] += rating * by_user.data[other]
            n_products += by_user.indptr[user + 1] - by_user.indptr[user]
        sums[item] = 0
        if n_products > sums.size:
            for other in range(sums.size):
                _offer(other, sums, similarities[item], items[item])
            continue
        for entry in own:
            user = by_item.indices[entry]
            for other in range(by_user.indptr[user], by_user.indptr[user + 1]):
                _offer(by_user.indices[other], sums, similarities[item], items[item])


@inline
def _is_worse(similarity: float, item: int, other_similarity: float, other: int) -> bool:
    return similarity < other_similarity or (similarity == other_similarity and item > other)


@inline
def _offer(item: int, sums: np.ndarray, similarities: np.ndarray, items: np.ndarray) -> None:
    """Take an item's sum, and put it in the place of a heap's worst if it is better."""
    similarity, sums[item] = sums[item], 0
    if _is_worse(similarity, item, similarities[0], items[0]):
        return
    hole = 0
    while 2 * hole + 1 < items.size:
        child, last = 2 * hole + 1, min(2 * hole + 2, items.size - 1)
        child += _is_worse(similarities[last], items[last], similarities[child], items[child])
        if _is_worse(similarity, item, similarities[child], items[child]):
            break
        similarities[hole], items[hole], hole = similarities[child], items[child], child
    similarities[hole], items[hole] = similarity, item


@kernel
def score_pairs(
    ratings: Csr, graph: Csr, users: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    """Write (ratings @ graph)[users, items], by seeking each item in the graph's short rows."""
    for pair in range(users.size):
        total = 0.0
        for rated in range(ratings.indptr[users[pair]], ratings.indptr[users[pair] + 1]):
            voter = ratings.indices[rated]
            stop = graph.indptr[voter + 1]
            for first in range(graph.indptr[voter], stop, simd.LANES):
                is_item = simd.load_first(graph.indices, first, stop - first) == items[pair]
                if simd.any_lane(is_item):
                    edge = first + simd.trailing_zeros(simd.bits(is_item))
                    total += ratings.data[rated] * graph.data[edge] if edge < stop else 0.0
        scores[pair] = total
