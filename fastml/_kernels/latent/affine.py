"""(X - origin) @ B + bias for many rows, in one reading of X and one writing of the result.

Unlike `common/product.py` it copies B only once and needs no tables of offsets, which would cost as
much as a short product. A matrix comes as a flat array with its steps between rows and columns.
"""

from typing import Any

import numpy as np
from numba import types

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, emits, shuffle, word
from fastml._kernels.latent.thin import AHEAD
from fastml._runtime.cpu import REGISTER_BYTES
from fastml._runtime.jit import inline, kernel

DOTS = 6  # the sums that share a reading of a row
_PANEL_BYTES = 2 * REGISTER_BYTES


def empty_panels(depth: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Return the room that `pack` needs."""
    lanes = _PANEL_BYTES // dtype.itemsize
    return np.empty((-(-width // lanes) * (depth + 1) + 1) * lanes, dtype)


def _constant(lanes: int, *arguments: Any) -> Word:
    signature = types.literal(lanes)(*arguments)
    return signature, lambda context, *_: context.get_constant(types.intp, lanes)


@word
def _lanes_in(typing: Any, n_registers: Any, array: Any) -> Word:
    bits = 8 * REGISTER_BYTES * n_registers.literal_value
    return _constant(bits // array.dtype.bitwidth, n_registers, array)


@word
def _lanes_of(typing: Any, vector: Any) -> Word:
    return _constant(vector.lanes, vector)


@kernel
def pack(
    b: np.ndarray, row_step: int, column_step: int, depth: int, bias: np.ndarray, panels: np.ndarray
) -> int:
    """Copy the bias and B to panels two registers wide. Return where they start."""
    return _pack(b, row_step, column_step, depth, bias, bias.size, panels)


@inline
def _pack(
    b: np.ndarray,
    row_step: int,
    column_step: int,
    depth: int,
    bias: np.ndarray,
    width: int,
    panels: np.ndarray,
) -> int:
    lanes = _lanes_in(2, panels)
    at = start = -np.intp(panels.ctypes.data) % REGISTER_BYTES // panels.itemsize
    for j in range(0, width, lanes):
        n = min(lanes, width - j)
        n_contiguous = n if column_step == 1 else 0
        simd.store(panels, at, simd.load_first(bias, j, bias.size - j, lanes))
        for k in range(depth):
            at, first = at + lanes, k * row_step + j * column_step
            simd.store(panels, at, simd.load_first(b, first, n_contiguous, lanes))
            for lane in range(n_contiguous, n):
                panels[at + lane] = b[first + lane * column_step]
        at += lanes
    return int(start)


@word
def _less(typing: Any, value: Any, origin: Any, shift: Any, like: Any) -> Word:
    """Return a scalar, less the register `shift` if there is an origin, as wide as `like`."""

    def emit(builder: Any, repeated: Any, _: Any, subtracted: Any, __: Any) -> Any:
        gap = repeated if origin == types.none else builder.fsub(repeated, subtracted)
        return shuffle(builder, gap, gap, range(like.lanes))

    return like(shift, origin, shift, like), emits(emit)


@inline
def _fill(
    left: tuple,
    coming: tuple,
    origin: Any,
    panel: np.ndarray,
    out: np.ndarray,
    span: tuple,
    bias: Any,
) -> Any:
    """Fill as many columns as `bias` has lanes. Return zero, or NaN unless all is finite.

    Lanes beyond the last column land in later rows, so these must be filled afterwards. `coming`
    lays out what to fetch meanwhile.
    """
    (x, row_step, column_step, depth), (top, bottom, j) = left, span
    source, slope, ahead, pace = coming
    (n_rows, width), lanes = out.shape, _lanes_of(bias)
    last, zero = (n_rows - 1) * row_step, simd.full_like(bias, 0)
    # Were these known to be zeros, LLVM would subtract scalars, whose broadcasts are slow.
    zeros = simd.load(panel, 0, _lanes_in(1, panel)) * 0
    for i in range(top, bottom, 6):
        p = i * row_step
        q, r = min(p + row_step, last), min(p + 2 * row_step, last)
        s, t = min(p + 3 * row_step, last), min(p + 4 * row_step, last)
        u = min(p + 5 * row_step, last)
        a = b = c = d = e = f = bias
        for k in range(depth):
            simd.prefetch(source, i * slope + ahead + k * pace)
            values, at = simd.load(panel, (k + 1) * _lanes_in(2, panel), lanes), k * column_step
            shift = zeros if origin is None else zeros + origin[k]
            a = simd.fma(values, _less(x[p + at], origin, shift, bias), a)
            b = simd.fma(values, _less(x[q + at], origin, shift, bias), b)
            c = simd.fma(values, _less(x[r + at], origin, shift, bias), c)
            d = simd.fma(values, _less(x[s + at], origin, shift, bias), d)
            e = simd.fma(values, _less(x[t + at], origin, shift, bias), e)
            f = simd.fma(values, _less(x[u + at], origin, shift, bias), f)
        zero = simd.fma(a + b + c + (d + e + f), 0, zero)
        at = i * width + j
        if at + 5 * width + lanes <= out.size:
            simd.store(out, at, a)
            simd.store(out, at + width, b)
            simd.store(out, at + 2 * width, c)
            simd.store(out, at + 3 * width, d)
            simd.store(out, at + 4 * width, e)
            simd.store(out, at + 5 * width, f)
        else:
            for row in range(i, min(i + 6, n_rows)):
                simd.store_first(out, (row, j), width - j, a)
                a, b, c, d, e = b, c, d, e, f
    return simd.reduce_sum(zero)


@kernel
def map_rows(
    x: np.ndarray,
    row_step: int,
    column_step: int,
    depth: int,
    origin: Any,
    panels: np.ndarray,
    start: int,
    band: int,
    out: np.ndarray,
) -> bool:
    """Fill `out`, `band` rows at a time: a multiple of six. True means that all of it is finite."""
    # In Fortran order a line is fetched for every column, so a long lead would crowd the cache.
    ahead, pace = (6 * row_step + AHEAD, 6) if column_step == 1 else (16, column_step)
    return _map(
        (x, row_step, column_step, depth),
        (x, row_step, ahead, pace),
        origin,
        panels[start:],
        band,
        out,
    )


@kernel
def map_centred_rows(
    x: np.ndarray,
    row_step: int,
    column_step: int,
    origin: np.ndarray,
    panels: np.ndarray,
    band: int,
    room: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Do the same by way of `room`, which holds a band less the origin, and `LANES` more.

    Rows are then centred and widened once, for all panels. One of the steps is 1.
    """
    depth, is_finite = origin.size, True
    for top in range(0, len(out), band):
        part = out[top : top + band]
        if column_step == 1:
            for i in range(len(part)):
                for k in range(0, depth, simd.LANES):
                    values = simd.load_first(x, (top + i) * row_step + k, depth - k)
                    gaps = simd.convert(values, out.dtype) - simd.load_first(origin, k, depth - k)
                    simd.store(room, i * depth + k, gaps)
            left, coming = (room, depth, 1, depth), (x, row_step, (top + band) * row_step, 6)
        else:
            for k in range(depth):
                for i in range(0, len(part), simd.LANES):
                    values = simd.load_first(x, k * column_step + top + i, len(part) - i)
                    simd.store(room, k * band + i, simd.convert(values, out.dtype) - origin[k])
            left, coming = (room, 1, band, depth), (x, 1, top + band, column_step)
        is_finite &= _map(left, coming, None, panels, band, part)
    return is_finite


@kernel
def add_products(
    a: np.ndarray, b: np.ndarray, size: int, panels: np.ndarray, room: np.ndarray, total: np.ndarray
) -> None:
    """Add A.T @ B to `total`, by way of `room` of the same shape, `size` rows at a time."""
    n_rows, width = total.shape
    for first in range(0, b.size // width, size):
        depth = min(size, b.size // width - first)
        start = _pack(b[first * width :], width, 1, depth, b[:0], width, panels)
        coming = a, depth, (first + depth) * n_rows, 6
        _map((a[first * n_rows :], 1, n_rows, depth), coming, None, panels[start:], 96, room)
        for i in range(total.size):
            total.flat[i] += room.flat[i]


@inline
def _map(
    left: tuple, coming: tuple, origin: Any, panels: np.ndarray, band: int, out: np.ndarray
) -> bool:
    (n_rows, width), depth = out.shape, left[3]
    half, lanes, zero = _lanes_in(1, out), _lanes_in(2, out), 0.0
    ragged = (width - 1) // lanes * lanes  # filled first, so that the others overwrite its spill
    for top in range(0, n_rows, band):
        for column in range(-lanes, ragged, lanes):
            j = ragged if column < 0 else column
            panel, span = panels[j * (depth + 1) :], (top, min(top + band, n_rows), j)
            if width - j > half:
                zero += _fill(left, coming, origin, panel, out, span, simd.load(panel, 0, lanes))
            else:
                zero += _fill(left, coming, origin, panel, out, span, simd.load(panel, 0, half))
    return zero == 0


@kernel
def dot_rows(
    A: np.ndarray, origin: np.ndarray, axes: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> bool:
    """Do the same for a few axes, padded to `DOTS` and, like the origin, to whole vectors."""
    depth, width, is_finite = A.shape[1], out.shape[1], True
    for i in range(len(A)):
        s0 = s1 = s2 = s3 = s4 = s5 = simd.full_like(simd.load(axes, 0), 0)
        for k in range(0, depth, simd.LANES):
            simd.prefetch(A, i * depth + k + AHEAD)
            simd.prefetch(A, i * depth + k + AHEAD + simd.LANES // 2)
            values = simd.convert(simd.load_first(A, (i, k), depth - k), out.dtype)
            values -= simd.load(origin, k)
            s0 = simd.fma(values, simd.load(axes, (0, k)), s0)
            s1 = simd.fma(values, simd.load(axes, (1, k)), s1)
            s2 = simd.fma(values, simd.load(axes, (2, k)), s2)
            s3 = simd.fma(values, simd.load(axes, (3, k)), s3)
            s4 = simd.fma(values, simd.load(axes, (4, k)), s4)
            s5 = simd.fma(values, simd.load(axes, (5, k)), s5)
        for column in range(width):
            out[i, column] = total = simd.reduce_sum(s0) + bias[column]
            is_finite &= total - total == 0
            s0, s1, s2, s3, s4 = s1, s2, s3, s4, s5
    return is_finite
