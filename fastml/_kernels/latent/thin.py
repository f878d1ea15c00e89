"""Large products with a thin factor. The docstring of `common/product.py` explains the tuples."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.product import multiply
from fastml._runtime.jit import kernel

DOTS = 6  # the sums that share a reading of a row
_AHEAD = 512  # elements; the processor's own prefetching falls behind


@kernel
def multiply_bands(
    left: tuple, right: tuple, bias: np.ndarray, out: tuple, band: int, panel: np.ndarray
) -> None:
    """Set `out` to left @ right + bias, `band` rows at a time."""
    (a, rows, columns), (c, places, width) = left, out
    for top in range(0, rows.size, band):
        part = a, rows[top : top + band], columns
        multiply(part, right, bias, (c, places[top : top + band], width), False, panel)


@kernel
def dot_rows(A: np.ndarray, axes: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to A @ axes.T + bias, with the axes padded to whole `DOTS` and whole vectors."""
    depth, width = A.shape[1], out.shape[1]
    for i in range(len(A)):
        for j in range(0, width, DOTS):
            s0 = s1 = s2 = s3 = s4 = s5 = simd.full_like(simd.load(axes, 0), 0)
            for k in range(0, depth, simd.LANES):
                simd.prefetch(A, i * depth + k + _AHEAD)
                simd.prefetch(A, i * depth + k + _AHEAD + simd.LANES // 2)
                values = simd.load_first(A, (i, k), depth - k)
                s0 = simd.fma(values, simd.load(axes, (j, k)), s0)
                s1 = simd.fma(values, simd.load(axes, (j + 1, k)), s1)
                s2 = simd.fma(values, simd.load(axes, (j + 2, k)), s2)
                s3 = simd.fma(values, simd.load(axes, (j + 3, k)), s3)
                s4 = simd.fma(values, simd.load(axes, (j + 4, k)), s4)
                s5 = simd.fma(values, simd.load(axes, (j + 5, k)), s5)
            for column in range(j, min(j + DOTS, width)):
                out[i, column] = simd.reduce_sum(s0) + bias[column]
                s0, s1, s2, s3, s4 = s1, s2, s3, s4, s5


@kernel
def add_lower_products(
    X: np.ndarray,
    origin: np.ndarray,
    block: np.ndarray,
    tables: tuple,
    strips: np.ndarray,
    panel: np.ndarray,
) -> None:
    """Add the lower triangle of A'A, for A = [X - origin, 1], to flat strips of a few columns.

    A passes through the flat `block`. `tables` are the offsets of its
    columns and its rows there, and of a strip's rows.
    """
    columns, starts, places = tables
    step, width = starts[1], places[1]
    for first in range(0, len(X), starts.size):
        rows = starts[: len(X) - first]
        for i in range(rows.size):
            for j in range(0, origin.size, simd.LANES):
                simd.prefetch(X, (first + i) * origin.size + j + _AHEAD)
                values = simd.load_first(X, (first + i, j), origin.size - j)
                gaps = values - simd.load_first(origin, j, origin.size - j)
                simd.store(block, rows[i] + j, gaps)
            block[rows[i] + origin.size] = 1
        for number in range(len(strips)):
            top = number * width
            left, out = (block, columns[top:], rows), (strips[number], places[top:], width)
            multiply(left, (block[top:], step, 1), panel[:0], out, True, panel)
