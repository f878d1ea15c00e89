"""Replacing values by their ranks, once, so that no node compares or sorts floats."""

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.tree.records import OFFSET, WIDTH, Columns, as_int
from fastml._runtime.jit import inline, kernel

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
            pick, count = as_int(recent[column, slot]), counts[column]
            if pick >= count or values[column, pick] != value:
                pick = recent[column, slot] = count
                values[column, count], counts[column] = value, count + 1
            picks[column, i] = pick


@kernel
def rank_values(
    values: np.ndarray, order: np.ndarray, picks: np.ndarray, levels: np.ndarray, codes: np.ndarray
) -> tuple[int, int]:
    """Write one column's distinct values and codes; return how many levels, and bytes a code.

    `order` sorts the values. They are overwritten by their ranks.
    """
    top, previous = -1, np.nan
    for i in range(order.size):
        value = values[order[i]]
        top += value != previous
        levels[top] = previous = value
        values[order[i]] = top
    width = 1 if top < 1 << 8 else 2 if top < 1 << 16 else 4
    for i in range(picks.size):  # each store overwrites the high bytes of the one before
        code = simd.splat(np.int32(values[picks[i]]), 1)
        simd.store(codes, i * width, simd.reinterpret(code, np.uint8))
    return top + 1, width


@inline
def gather_codes(
    columns: Columns, feature: int, rows: np.ndarray, start: int, size: int, codes: np.ndarray
) -> tuple[int, int]:
    """Copy a feature's codes for `size` rows from `start` on; return the lowest and highest."""
    offset, width = columns.layout[feature, OFFSET], columns.layout[feature, WIDTH]
    source, mask = columns.codes, (1 << 8 * width) - 1
    low, high = mask, 0
    for j in range(size):
        word = simd.reinterpret(simd.load(source, offset + rows[start + j] * width, 4), np.uint32)
        code = codes[j] = as_int(simd.lane(word, 0)) & mask
        low, high = code if code < low else low, code if code > high else high
    return low, high


@inline
def halfway(below: float, above: float) -> float:
    """Return a threshold that `below` is at most and `above` exceeds; infinity stands for NaN."""
    middle = below / 2 + above / 2
    return middle if below <= middle < above or above == np.inf else below
