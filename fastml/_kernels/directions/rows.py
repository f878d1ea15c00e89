"""Rows of unit length."""

import numpy as np

from fastml._runtime.jit import REORDER, inline, kernel

_SHIFT = 2.0**600  # brings any square into the range of floats, and changes no other digit


@inline(fastmath=REORDER)
def _sum_squares(values: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for entry in range(start, stop):
        total += np.float64(values[entry]) ** 2
    return total


@kernel
def scale_rows(
    edges: np.ndarray, values: np.ndarray, unit: np.ndarray, gap: int, is_zero: np.ndarray
) -> None:
    """Fill `unit` with each run of `values` between two `edges`, divided by its length.

    `gap` places of `unit` are skipped after each run.
    """
    for row in range(is_zero.size):
        start, stop, shift = edges[row], edges[row + 1], 1.0
        total = _sum_squares(values, start, stop)
        if not 1e-250 < total < 1e250:
            shift, total = _SHIFT if total < 1 else 1 / _SHIFT, 0.0
            for entry in range(start, stop):
                total += (shift * values[entry]) ** 2
        is_zero[row] = total == 0
        length = np.sqrt(total) if total else 1.0
        for entry in range(start, stop):
            unit[entry + gap * row] = shift * values[entry] / length
