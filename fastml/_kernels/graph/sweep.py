"""The weights of all prefix cuts of an ordered graph."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._kernels.graph.words import bit_length
from fastml._runtime.jit import kernel

N_SLOTS = 32  # a rank has at most 31 bits


@kernel
def scan_cuts(
    graph: Csr,
    order: np.ndarray,
    rank: np.ndarray,
    is_forward: bool,
    slots: np.ndarray,
    cuts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Make part of a scan. Over both directions, cuts[k] adds up to the weight leaving order[:k+1].

    A running total that edges join and leave would drown a light cut in the rounding errors of
    heavy ones, so nothing here is subtracted. An edge goes in the slot of the highest bit in which
    the ranks of its ends differ, and that slot is emptied where the bit flips. Each scan thus
    counts the edge from one end up to that flip. `slots` starts as zeros.
    """
    indptr, indices, weights = graph
    n = order.size
    for step in range(start, stop):
        position, cut = (step, step) if is_forward else (n - 1 - step, n - 2 - step)
        if step + 8 < n:
            direction = 4 if is_forward else -4
            simd.prefetch(indptr, order[position + 2 * direction])
            ahead = indptr[order[position + direction]]
            simd.prefetch(indices, ahead)
            simd.prefetch(weights, ahead)
        vertex = order[position]
        for edge in range(indptr[vertex], indptr[vertex + 1]):
            slots[bit_length(position ^ rank[indices[edge]])] += weights[edge]
        # Slot b + 1 holds edges that lie ahead if bit b has yet to flip in this direction.
        n_flips = bit_length(cut ^ (cut + 1))
        ahead_bits = ~(cut + 1) >> n_flips << n_flips if is_forward else position
        counted = simd.splat(ahead_bits << 1, N_SLOTS) >> simd.convert(simd.iota(N_SLOTS), np.int64)
        values = simd.load(slots, 0, N_SLOTS)
        cuts[cut] = simd.reduce_sum(simd.where((counted & 1) == 1, values, 0))
        simd.store(slots, 0, simd.where(simd.iota(N_SLOTS) > n_flips, values, 0))
