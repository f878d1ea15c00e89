"""The votes of a user's items for another item."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import kernel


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
