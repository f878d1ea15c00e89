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


@kernel
def add_strip(strip: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """Add vectors @ (S + S.T) to `out`, where S is zero but for the strip.

    The strip is a block of columns, from the top down to the diagonal. Both of its sides are
    multiples of LANES. Each weight is read from memory once, and serves both of its rows.
    """
    stop, width = strip.shape
    first = stop - width
    for row in range(0, stop, 4):
        for k in range(vectors.shape[0]):
            a = b = c = d = simd.splat(0.0)
            x0, x1, x2, x3 = (
                vectors[k, row],
                vectors[k, row + 1],
                vectors[k, row + 2],
                vectors[k, row + 3],
            )
            for at in range(0, width, simd.LANES):
                x, total = simd.load(vectors, (k, first + at)), simd.load(out, (k, first + at))
                weights = simd.load(strip, (row, at))
                a, total = simd.fma(weights, x, a), simd.fma(weights, x0, total)
                weights = simd.load(strip, (row + 1, at))
                b, total = simd.fma(weights, x, b), simd.fma(weights, x1, total)
                weights = simd.load(strip, (row + 2, at))
                c, total = simd.fma(weights, x, c), simd.fma(weights, x2, total)
                weights = simd.load(strip, (row + 3, at))
                d, total = simd.fma(weights, x, d), simd.fma(weights, x3, total)
                simd.store(out, (k, first + at), total)
            out[k, row] += simd.reduce_sum(a)
            out[k, row + 1] += simd.reduce_sum(b)
            out[k, row + 2] += simd.reduce_sum(c)
            out[k, row + 3] += simd.reduce_sum(d)
