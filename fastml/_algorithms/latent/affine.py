"""Prepares a few axes, once, for products with any number of blocks of dense rows."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastml._kernels.common.simd import LANES
from fastml._kernels.latent import affine as kernels
from fastml._runtime.cpu import REGISTER_BYTES, REGISTER_COUNT
from fastml._runtime.memory import aligned_empty

Filler = Callable[[np.ndarray, np.ndarray], bool]

_LONG_DOT = 64  # terms, which pay for summing a vector's lanes
_L1_BYTES, _SHARE_BYTES = 1 << 15, 1 << 18


def affine_map(X: np.ndarray, axes: np.ndarray, origin: Any = None, bias: Any = None) -> Filler:
    """Return `fill(rows, out)`, which sets `out` to (rows - origin) @ axes.T + bias.

    The rows are a slice of X, which may be float32 beside float64 axes. `out` is a C array of the
    axes' dtype. `fill` returns False if a result is not finite, or is about to overflow.
    """
    (width, depth), dtype = axes.shape, axes.dtype
    bias = np.zeros(width, dtype) if bias is None else np.full(width, bias, dtype)
    if _suits_dots(X, axes, origin is not None):
        padded = aligned_empty((1 + kernels.DOTS, depth + -depth % LANES), dtype)
        padded.fill(0)
        padded[0, :depth], padded[1 : 1 + width, :depth] = 0 if origin is None else origin, axes
        return lambda rows, out: kernels.dot_rows(rows, padded[0], padded[1:], bias, out)
    panels = kernels.empty_panels(depth, width, dtype)
    start = kernels.pack(*flattened(axes.T), depth, bias, panels)
    if not _repays_copy(X, axes, origin is not None):
        origin = None if origin is None else np.full(depth, origin, dtype)
        band = 96 if width < 64 * depth else 24  # writing to many long rows at once is slow
        return lambda rows, out: kernels.map_rows(
            *flattened(rows), depth, origin, panels, start, band, out
        )
    origin = np.full(depth, 0 if origin is None else origin, dtype)
    band = 48 if X.strides[0] < X.strides[1] else 6 * min(4000 // depth + 2, 16)

    def fill(rows: np.ndarray, out: np.ndarray) -> bool:
        x = flattened(rows if rows.itemsize in rows.strides else rows.copy())
        room = np.empty(band * depth + LANES, dtype)
        return kernels.map_centred_rows(*x, origin, panels[start:], band, room, out)

    return fill


def _suits_dots(X: np.ndarray, axes: np.ndarray, is_centred: bool) -> bool:
    """Return whether dot products beat the tile, which takes X's values one at a time.

    In float64 the tile keeps up with memory, unless it must both widen and centre each value.
    """
    width, depth = axes.shape
    is_narrow = width <= kernels.DOTS and depth >= _LONG_DOT and axes.nbytes <= _L1_BYTES
    is_tile_slow = X.itemsize == 4 and (axes.itemsize == 4 or is_centred)
    return is_narrow and is_tile_slow and X.flags.c_contiguous


def _repays_copy(X: np.ndarray, axes: np.ndarray, is_centred: bool) -> bool:
    """Return whether to widen and centre float32 rows once, rather than in every tile."""
    is_widened = X.itemsize < axes.itemsize
    if X.itemsize == 4 and is_centred and (is_widened or REGISTER_COUNT < 32):
        return len(axes) * axes.itemsize > REGISTER_BYTES
    return is_widened and len(axes) > 1.5 * LANES


def affine_map_in_parts(
    X: np.ndarray, axes: np.ndarray, origin: Any, bias: Any, size: int
) -> Filler:
    """Return an `affine_map` that adds up the shares of `size` columns at a time.

    Its `fill` leaves the check of the results to the caller, and returns False.
    """
    parts = [slice(first, first + size) for first in range(0, X.shape[1], size)]
    fills = [
        affine_map(X[:, part], axes[:, part], None if origin is None else origin[part], shift)
        for part, shift in zip_longest(parts, [bias])
    ]
    height = max(_SHARE_BYTES // axes[:, 0].nbytes, 96)

    @np.errstate(invalid="ignore", over="ignore")
    def fill(rows: np.ndarray, out: np.ndarray) -> bool:
        for top in range(0, len(rows), height):
            band, total = rows[top : top + height], out[top : top + height]
            fills[0](band[:, parts[0]], total)
            share = np.empty_like(total)
            for part, fill_share in zip(parts[1:], fills[1:], strict=True):
                fill_share(band[:, part], share)
                total += share
        return False

    return fill


def transposed_product(A: np.ndarray, B: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return A[start:stop].T @ B[start:stop], for a C array A and a thin B."""
    size, shape = min(max((1 << 18) // A[0].nbytes, 32), 128), (A.shape[1], B.shape[1])
    panels, total = kernels.empty_panels(size, shape[1], A.dtype), np.zeros(shape, A.dtype)
    a, b = A[start:stop].ravel(), B[start:stop].ravel()
    kernels.add_products(a, b, size, panels, np.empty_like(total), total)
    return total


def flattened(A: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return a vector over all the memory that a matrix spans, and the matrix's steps in it."""
    if A.flags.c_contiguous or min(A.strides) <= 0:
        return A.ravel(), A.shape[1], 1  # in the second case, a copy
    if A.flags.f_contiguous:
        return A.ravel("F"), 1, len(A)
    row_step, column_step = (stride // A.itemsize for stride in A.strides)
    size = (len(A) - 1) * row_step + (A.shape[1] - 1) * column_step + 1
    return as_strided(A, (size,), (A.itemsize,)), row_step, column_step
