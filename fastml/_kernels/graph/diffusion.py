"""A step of label diffusion. Rows of class weights are padded to a multiple of CLASS_LANES."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import kernel

CLASS_LANES = 4


@kernel
def gather_labels(graph: Csr, labels: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Set some rows of `out` to those of graph @ labels."""
    indptr, indices, weights = graph
    for row in range(start, stop):
        for lane in range(0, labels.shape[1], CLASS_LANES):
            total = simd.splat(0.0, CLASS_LANES)
            for edge in range(indptr[row], indptr[row + 1]):
                values = simd.load(labels, (indices[edge], lane), CLASS_LANES)
                total = simd.fma(values, weights[edge], total)
            simd.store(out, (row, lane), total)


@kernel
def clamp_labels(
    codes: np.ndarray, alpha: float, before: np.ndarray, labels: np.ndarray, start: int, stop: int
) -> float:
    """Draw some rows of `labels` back to their known classes; return their L1 change.

    An unknown class has a negative code. With `alpha` below one, rows keep that share and the
    known class gets the rest. Otherwise known rows are reset, and the others normalised.
    """
    n_lanes, change = labels.shape[1], simd.splat(0.0, CLASS_LANES)
    for row in range(start, stop):
        share, divisor = alpha, 1.0
        if alpha == 1:
            totals = simd.splat(0.0, CLASS_LANES)
            for lane in range(0, n_lanes, CLASS_LANES):
                totals += simd.load(labels, (row, lane), CLASS_LANES)
            total = simd.reduce_sum(totals)
            share, divisor = 1.0 if codes[row] < 0 else 0.0, total if total > 0 else 1.0
        for lane in range(0, n_lanes, CLASS_LANES):
            values = simd.load(labels, (row, lane), CLASS_LANES) * share / divisor
            is_known = simd.iota(CLASS_LANES) == codes[row] - lane
            values = simd.where(is_known, values + (1 - share), values)
            simd.store(labels, (row, lane), values)
            change += simd.absolute(values - simd.load(before, (row, lane), CLASS_LANES))
    return simd.reduce_sum(change)
