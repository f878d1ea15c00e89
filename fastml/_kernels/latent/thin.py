"""Large matrix products by the tile of `common/product.py`, whose docstring explains the tuples."""

import numpy as np

from fastml._kernels.common.product import multiply
from fastml._runtime.jit import kernel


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
    left: tuple, step: int, places: np.ndarray, width: int, strips: np.ndarray, panel: np.ndarray
) -> None:
    """Add the lower triangle of left @ left.T to flat strips of `width` columns.

    The left factor's rows are adjacent in memory, and its columns are `step` apart.
    """
    a, rows, columns = left
    for number in range(len(strips)):
        top = number * width
        out = strips[number], places[top:], width
        multiply((a, rows[top:], columns), (a[top:], step, 1), panel[:0], out, True, panel)
