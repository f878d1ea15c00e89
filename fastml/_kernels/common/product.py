"""The product tile behind dense and convolutional layers, and behind thin matrix products.

The left factor and the result are addressed through tables of offsets. So the left factor may be
transposed, or be the overlapping windows of an image, and is never copied. BLAS spends half of a
thin product on copying it, and cannot be called from a cached kernel.
"""

from typing import Any

import numpy as np
from numba import types

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, word
from fastml._runtime.cpu import REGISTER_BYTES
from fastml._runtime.jit import inline
from fastml._runtime.memory import aligned_empty

_TILE_ROWS = 6  # of two registers each: twelve sums leave room for the factors in AVX2's sixteen
TILE_BYTES = 2 * REGISTER_BYTES
_DEPTH = 200  # rows of a panel, which stays in the first-level cache


def empty_panel(dtype: np.dtype) -> np.ndarray:
    """Return the scratch space of `multiply`."""
    return aligned_empty((_DEPTH * TILE_BYTES // dtype.itemsize,), dtype)


@word
def _tile_width(typing: Any, array: Any) -> Word:
    lanes = types.literal(8 * TILE_BYTES // array.dtype.bitwidth)
    return lanes(array), lambda context, *_: context.get_constant(types.intp, lanes.literal_value)


@inline
def _pack(right: tuple, top: int, depth: int, column: int, n: int, panel: np.ndarray) -> None:
    """Copy n columns of `depth` rows to the panel, and zero the rest of its width."""
    b, row_step, column_step = right
    lanes = _tile_width(panel)
    n_contiguous = n if column_step == 1 else 0
    for k in range(depth):
        start = (top + k) * row_step + column
        simd.store(panel, k * lanes, simd.load_first(b, start, n_contiguous, lanes))
    for j in range(n_contiguous, n):
        for k in range(depth):
            panel[k * lanes + j] = b[(top + k) * row_step + (column + j) * column_step]


@inline
def _write(c: np.ndarray, start: int, n: int, adds: bool, sums: Any) -> None:
    lanes = _tile_width(c)
    if n == lanes:
        simd.store(c, start, sums + simd.load(c, start, lanes) if adds else sums)
    else:
        simd.store_first(c, start, n, sums + simd.load_first(c, start, n if adds else 0, lanes))


@inline
def multiply(
    left: tuple, right: tuple, bias: np.ndarray, out: tuple, adds: bool, panel: np.ndarray
) -> None:
    """Set `out` to left @ right + bias, or add that to it if `adds`. The bias may be empty.

    - left is (a, rows, columns), with the element (i, k) at a[rows[i] + columns[k]].
    - right is (b, row_step, column_step), with (k, j) at b[k * row_step + j * column_step].
    - out is (c, places, width), with (i, j) at c[places[i] + j]. Its rows may overlap if `adds`.
    """
    a, rows, columns = left
    c, places, width = out
    lanes, last = _tile_width(panel), rows.size - 1
    for top in range(0, max(columns.size, 1), _DEPTH):
        depth = min(_DEPTH, columns.size - top)
        for j in range(0, width, lanes):
            n = min(lanes, width - j)
            _pack(right, top, depth, j, n, panel)
            start = simd.load_first(bias, j, bias.size - j if top == 0 else 0, lanes)
            for i in range(0, rows.size, _TILE_ROWS):
                r0, r1, r2 = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)]
                r3, r4, r5 = rows[min(i + 3, last)], rows[min(i + 4, last)], rows[min(i + 5, last)]
                s0 = s1 = s2 = s3 = s4 = s5 = start
                for k in range(depth):
                    values, column = simd.load(panel, k * lanes, lanes), columns[top + k]
                    s0 = simd.fma(values, a[r0 + column], s0)
                    s1 = simd.fma(values, a[r1 + column], s1)
                    s2 = simd.fma(values, a[r2 + column], s2)
                    s3 = simd.fma(values, a[r3 + column], s3)
                    s4 = simd.fma(values, a[r4 + column], s4)
                    s5 = simd.fma(values, a[r5 + column], s5)
                for row in range(i, min(i + _TILE_ROWS, rows.size)):
                    _write(c, places[row] + j, n, adds or top > 0, s0)
                    s0, s1, s2, s3, s4 = s1, s2, s3, s4, s5
