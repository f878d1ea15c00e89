"""Large matrix products by the tile of `common/product.py`, whose docstring explains the tuples."""

import numpy as np

from fastml._kernels.common.product import multiply
from fastml._runtime.jit import kernel

_BAND = 384  # rows of the left factor, which stay in the cache for every panel of the right one


@kernel
def multiply_bands(left: tuple, right: tuple, out: tuple, panel: np.ndarray) -> None:
    """Set `out` to left @ right."""
    (a, rows, columns), (c, places, width) = left, out
    for top in range(0, rows.size, _BAND):
        band = a, rows[top : top + _BAND], columns
        multiply(band, right, panel[:0], (c, places[top : top + _BAND], width), False, panel)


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
