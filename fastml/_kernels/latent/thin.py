"""The product of a large matrix with a thin one. BLAS spends half of its time packing the large."""

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import kernel

WIDTH = 2 * simd.LANES
TILE_ROWS = 6
_DEPTH = 128  # rows of the thin matrix that stay in the first-level cache
_BAND = 16 * TILE_ROWS


@kernel
def add_product(A: np.ndarray, B: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Add A[start:stop] @ B to out[start:stop], in float32. A is in C or Fortran order.

    B and `out` are a multiple of `WIDTH` wide, and `out` has whole tiles of rows.
    """
    last, depth = stop - 1, len(B)
    for band in range(start, stop, _BAND):
        for top in range(0, depth, _DEPTH):
            for i in range(band, min(band + _BAND, stop), TILE_ROWS):
                i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                i4, i5 = min(i + 4, last), min(i + 5, last)
                for j in range(0, B.shape[1], WIDTH):
                    a = b = c = d = e = f = simd.splat(np.float32(0), WIDTH)
                    for k in range(top, min(top + _DEPTH, depth)):
                        values = simd.load(B, (k, j), WIDTH)
                        a, b = simd.fma(values, A[i, k], a), simd.fma(values, A[i1, k], b)
                        c, d = simd.fma(values, A[i2, k], c), simd.fma(values, A[i3, k], d)
                        e, f = simd.fma(values, A[i4, k], e), simd.fma(values, A[i5, k], f)
                    for row in range(i, i + TILE_ROWS):
                        simd.store(out, (row, j), simd.load(out, (row, j), WIDTH) + a)
                        a, b, c, d, e = b, c, d, e, f


@kernel
def add_lower_products(A: np.ndarray, size: int, strip: np.ndarray, out: np.ndarray) -> None:
    """Add the lower triangle of A[:size] @ A[:size].T to `out`, a strip of `WIDTH` at a time."""
    for number in range(len(out)):
        for k in range(len(strip)):
            for j in range(WIDTH):
                strip[k, j] = A[number * WIDTH + j, k]
        add_product(A, strip, number * WIDTH, size, out[number])
