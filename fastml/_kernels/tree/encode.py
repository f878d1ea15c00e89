"""Replacing values by their ranks, once, so that no node compares or sorts floats."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.records import MISSING, OFFSET, WIDTH, Columns, Work, as_int
from fastml._runtime.jit import inline, kernel

ROW_STEP = 8
_TRIAL = 4096
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def collect_values(
    flat: np.ndarray,
    row_step: int,
    column_step: int,
    rows: np.ndarray,
    recent: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    picks: np.ndarray,
) -> None:
    """List the values of a few columns, so that values[c, picks[c, i]] is that of rows[i].

    `recent` is a cache of earlier values, a power of two wide, whose content may be anything. It
    drops nearly all repeats, which leaves little to sort. NaN is listed as infinity.
    """
    mask = recent.shape[1] - 1
    for i in range(rows.size):
        first = rows[i] * row_step
        simd.prefetch(flat, rows[min(i + 8, rows.size - 1)] * row_step + 8 * column_step)
        for column in range(counts.size):
            value = np.float64(flat[first + column * column_step]) + 0.0  # turns -0 into 0
            value = value if value == value else np.float64(np.inf)
            bits = simd.lane(simd.reinterpret(simd.splat(value, 1), np.uint64), 0)
            slot = as_int((bits ^ (bits >> np.uint64(32))) * _SCATTER >> np.uint64(40)) & mask
            count = counts[column]
            slot *= 4 * count < 3 * i + _TRIAL  # where few values repeat, looking costs too much
            pick = as_int(recent[column, slot])
            if pick >= count or values[column, pick] != value:
                pick = recent[column, slot] = count
                values[column, count], counts[column] = value, count + 1
            picks[column, i] = pick


@kernel
def rank_values(
    values: np.ndarray,
    orders: np.ndarray,
    picks: np.ndarray,
    counts: np.ndarray,
    layout: np.ndarray,
    codes: np.ndarray,
    levels: np.ndarray,
) -> tuple[int, int]:
    """Write the codes and distinct values of some columns; return how many bytes and levels.

    `orders` sorts each column's values in turn. Those are overwritten by their ranks, and their
    `counts` by those of the levels. The layout gets its WIDTH and MISSING.
    """
    n_sorted = n_bytes = n_levels = 0
    for column in range(counts.size):
        top, previous = -1, np.nan
        for i in range(n_sorted, n_sorted + counts[column]):
            value = values[column, orders[i]]
            top += value != previous
            levels[n_levels + top] = previous = value
            values[column, orders[i]] = top
        width = 1 if top < 1 << 8 else 2 if top < 1 << 16 else 4
        for i in range(picks.shape[1]):  # each store overwrites the high bytes of the one before
            code = simd.splat(np.int32(values[column, picks[column, i]]), 1)
            simd.store(codes, n_bytes, simd.reinterpret(code, np.uint8))
            n_bytes += width
        layout[column, WIDTH], layout[column, MISSING] = width, top if previous == np.inf else -1
        n_sorted, n_levels, counts[column] = n_sorted + counts[column], n_levels + top + 1, top + 1
    return n_bytes, n_levels


@inline
def word_at(codes: np.ndarray, place: int) -> np.int32:
    """Return the four bytes from `place` on, of which a narrow code is the lowest."""
    return simd.lane(simd.reinterpret(simd.load(codes, place, 4), np.int32), 0)


@inline
def code_at(columns: Columns, feature: int, row: int) -> int:
    """Return one row's code in a feature."""
    offset, width = columns.layout[feature, OFFSET], columns.layout[feature, WIDTH]
    return word_at(columns.codes, offset + row * width) & (1 << 8 * width) - 1


@inline
def extremes(codes: np.ndarray, start: int, stop: int, mask: int) -> tuple[int, int]:
    """Keep the bits of `mask` in a range of codes, and return the lowest and the highest."""
    low = high = simd.splat(codes[start]) & mask
    for j in range(start, stop, LANES):
        some = simd.where(simd.iota() < stop - j, simd.load(codes, j) & mask, low)
        simd.store(codes, j, some)
        low, high = simd.minimum(some, low), simd.maximum(some, high)
    return as_int(simd.reduce_min(low)), as_int(simd.reduce_max(high))


@inline
def gather_codes(columns: Columns, feature: int, work: Work, size: int) -> tuple[int, int]:
    """Make a feature's codes those of view 0; return the lowest and the highest."""
    offset, width = columns.layout[feature, OFFSET], columns.layout[feature, WIDTH]
    for first in range(0, size, ROW_STEP):
        for j in range(ROW_STEP):
            work.codes[first + j] = word_at(columns.codes, offset + work.rows[first + j] * width)
    return extremes(work.codes, 0, size, (1 << 8 * width) - 1)


@inline
def halfway(below: float, above: float) -> float:
    """Return a threshold that `below` is at most and `above` exceeds; infinity stands for NaN."""
    middle = below / 2 + above / 2
    return middle if below <= middle < above or above == np.inf else below
