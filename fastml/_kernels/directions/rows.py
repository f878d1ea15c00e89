"""Rows of unit length."""

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import REORDER, inline, kernel

_SHIFT = 2.0**600  # brings any square into the range of floats, and changes no other digit
_WIDTH = 8  # left to itself, LLVM divides half as many at a time


@inline(fastmath=REORDER)
def _sum_squares(values: np.ndarray, start: int, stop: int) -> float:
    if 0 < stop - start <= _WIDTH:  # a loop would end where no branch predictor expects
        some = simd.convert(simd.load_first(values, start, stop - start, _WIDTH), np.float64)
        return simd.reduce_sum(some * some)
    total = 0.0
    for entry in range(start, stop):
        total += np.float64(values[entry]) ** 2
    return total


@kernel
def scale_rows(
    edges: np.ndarray, values: np.ndarray, unit: np.ndarray, gap: int, is_zero: np.ndarray
) -> bool:
    """Fill `unit` with each run of `values` between two `edges`, divided by its length.

    If `gap` is 1, each run is followed by its `is_zero`. Returns whether all values are finite.
    """
    for row in range(is_zero.size):
        start, stop, shift = np.intp(edges[row]), np.intp(edges[row + 1]), 1.0
        total = _sum_squares(values, start, stop)
        if not 1e-250 < total < 1e250:
            shift, total = _SHIFT if total < 1 else 1 / _SHIFT, 0.0
            for entry in range(start, stop):
                total += (shift * values[entry]) ** 2
            if not total < np.inf:
                return False
        is_zero[row] = total == 0
        length = np.sqrt(total) if total else 1.0
        # A vector may run on into the next rows, which are written later, but not past the last.
        while start < stop and start + _WIDTH <= edges[edges.size - 1]:
            shares = simd.convert(simd.load(values, start, _WIDTH), np.float64) * shift / length
            simd.store(unit, start + gap * row, simd.convert(shares, unit.dtype))
            start += _WIDTH
        for entry in range(start, stop):
            unit[entry + gap * row] = shift * values[entry] / length
        if gap:
            unit[stop + gap * row] = total == 0
    return True
