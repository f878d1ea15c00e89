"""Prepares a few axes, once, for products with any number of blocks of dense rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastml._kernels.common.simd import LANES
from fastml._kernels.latent import affine as kernels
from fastml._runtime.cpu import REGISTER_BYTES, REGISTER_COUNT
from fastml._runtime.memory import aligned_empty

Filler = Callable[[np.ndarray, np.ndarray], bool]


def affine_map(X: np.ndarray, axes: np.ndarray, origin: Any = None, bias: Any = None) -> Filler:
    """Return `fill(rows, out)`, which sets `out` to (rows - origin) @ axes.T + bias.

    The rows are a slice of X, which may be float32 beside float64 axes. `out` is a C array of the
    axes' dtype. `fill` returns False if a result is not finite, or is about to overflow.
    """
    (width, depth), dtype = axes.shape, axes.dtype
    bias = np.zeros(width, dtype) if bias is None else np.full(width, bias, dtype)
    is_narrow = depth >= 32 and width <= min(kernels.DOTS, depth / 6)
    if is_narrow and axes.nbytes <= 1 << 15 and X.flags.c_contiguous:
        padded = aligned_empty((1 + kernels.DOTS, depth + -depth % LANES), dtype)
        padded.fill(0)
        padded[0, :depth], padded[1 : 1 + width, :depth] = 0 if origin is None else origin, axes
        return lambda rows, out: kernels.dot_rows(rows, padded[0], padded[1:], bias, out)
    panels = kernels.empty_panels(depth, width, dtype)
    start = kernels.pack(*flattened(axes.T), depth, bias, panels)
    is_widened = width > 1.5 * LANES and X.itemsize < axes.itemsize
    if not is_widened and (origin is None or not _spills(X, axes)):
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


def _spills(X: np.ndarray, axes: np.ndarray) -> bool:
    """Return whether centring in the tile lacks registers, and costs more than a copy of X."""
    n_registers = len(axes) * axes.itemsize / REGISTER_BYTES
    return REGISTER_COUNT < 32 and n_registers > (2 if X.strides[0] < X.strides[1] else 1)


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
