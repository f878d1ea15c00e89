"""Large products with a thin factor. The docstring of `common/product.py` explains the tuples."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.product import multiply
from fastml._runtime.jit import kernel

AHEAD = 512  # elements; the processor's own prefetching falls behind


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
                simd.prefetch(X, (first + i) * origin.size + j + AHEAD)
                values = simd.load_first(X, (first + i, j), origin.size - j)
                gaps = values - simd.load_first(origin, j, origin.size - j)
                simd.store(block, rows[i] + j, gaps)
            block[rows[i] + origin.size] = 1
        for number in range(len(strips)):
            top = number * width
            left, out = (block, columns[top:], rows), (strips[number], places[top:], width)
            multiply(left, (block[top:], step, 1), panel[:0], out, True, panel)
