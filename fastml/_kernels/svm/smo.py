"""Sequential minimal optimisation of one block of the dual problem.

Each step moves weight from one row to another. The first has the steepest ascent, and the second
promises the greatest gain with it (Fan, Chen and Lin, 2005). Only rows whose kernel row is cached
take part. The others wait, and are admitted in batches once they violate the most.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import inline, kernel

WIDTH = 2 * simd.LANES  # two independent chains hide the latency of a running maximum
# The rows of a block's table. Adding RISE or FALL to GRADIENT gives the objective's slope as a
# weight grows or shrinks; they are infinite at a bound. Rows that wait have theirs set aside.
GRADIENT, DIAGONAL, RISE, FALL, WAITING_RISE, WAITING_FALL = range(6)


class Box(NamedTuple):
    """The weights' bounds, and the cost of each unit of their magnitude."""

    low: np.ndarray
    high: np.ndarray
    epsilon: float


@inline
def _offsets(box: Box, row: int, weight: float) -> tuple[float, float]:
    rise = -box.epsilon if weight >= 0 else box.epsilon
    fall = box.epsilon if weight <= 0 else -box.epsilon
    return rise if weight < box.high[row] else -np.inf, fall if weight > box.low[row] else np.inf


@kernel
def find_slopes(
    box: Box,
    weights: np.ndarray,
    gradient: np.ndarray,
    rows: np.ndarray,
    rises: np.ndarray,
    falls: np.ndarray,
) -> tuple[float, float]:
    """Write each row's slopes, and return the greatest rise and the least fall.

    The weights are optimal when no rise exceeds any fall.
    """
    top, bottom = -np.inf, np.inf
    for position in range(rows.size):
        row = rows[position]
        rise, fall = _offsets(box, row, weights[row])
        rises[position], falls[position] = gradient[row] + rise, gradient[row] + fall
        top, bottom = max(top, rises[position]), min(bottom, falls[position])
    return top, bottom


@kernel
def judge(box: Box, weights: np.ndarray, gradient: np.ndarray) -> tuple[float, float]:
    """Return the violation of the KKT conditions, and the intercept.

    That is the mean slope of the free rows, or else the middle of the range that is left.
    """
    top, bottom, total, n_free = -np.inf, np.inf, 0.0, 0
    for row in range(weights.size):
        if not abs(gradient[row]) < np.inf:
            return np.inf, np.nan
        rise, fall = _offsets(box, row, weights[row])
        top, bottom = max(top, gradient[row] + rise), min(bottom, gradient[row] + fall)
        if rise == fall:
            total, n_free = total + gradient[row] + rise, n_free + 1
    if n_free == 0:
        for end in top, bottom:
            if abs(end) < np.inf:
                total, n_free = total + end, n_free + 1
    return max(top - bottom, 0.0), total / max(n_free, 1)


@kernel
def fill_table(box: Box, weights: np.ndarray, gradient: np.ndarray, table: np.ndarray) -> None:
    """Start a block's table with every row waiting. Its spare columns never take part."""
    for row in range(table.shape[1]):
        value, rise, fall = 0.0, -np.inf, np.inf
        table[RISE, row], table[FALL, row] = rise, fall
        if row < weights.size:
            value, (rise, fall) = gradient[row], _offsets(box, row, weights[row])
        table[GRADIENT, row], table[WAITING_RISE, row], table[WAITING_FALL, row] = value, rise, fall


@inline
def _peak(values: Any, places: Any) -> tuple[float, int]:
    """Return the greatest of the lanes' maxima, and the first position that has it."""
    peak = simd.reduce_max(values)
    return peak, simd.reduce_min(simd.where(values == peak, places + simd.iota(WIDTH), 1 << 30))


@inline
def _steepest(table: np.ndarray, offsets: int, sign: int) -> tuple[float, int]:
    """Return the greatest of sign * (gradient + offsets), and where it is."""
    n = table.shape[1]
    best, places = simd.full_like(simd.load(table, 0, WIDTH), -np.inf), simd.iota(WIDTH) * 0
    for at in range(0, n, WIDTH):
        slopes = (simd.load(table, at, WIDTH) + simd.load(table, offsets * n + at, WIDTH)) * sign
        places = simd.where(slopes > best, at, places)
        best = simd.maximum(slopes, best)
    return _peak(best, places)


@inline
def _partner(table: np.ndarray, cache: np.ndarray, slot: int, i: int, top: float) -> int:
    """Return the row whose fall gains the most together with the rise of row i."""
    n = table.shape[1]
    best, places = simd.full_like(simd.load(table, 0, WIDTH), -np.inf), simd.iota(WIDTH) * 0
    flat = 1e-7 * abs(table[DIAGONAL, i]) + 1e-20
    for at in range(0, n, WIDTH):
        slopes = top - (simd.load(table, at, WIDTH) + simd.load(table, FALL * n + at, WIDTH))
        diagonals = simd.load(table, DIAGONAL * n + at, WIDTH) + table[DIAGONAL, i]
        curvatures = simd.fma(simd.load(cache, slot * n + at, WIDTH), -2, diagonals)
        gains = slopes * simd.absolute(slopes) / simd.maximum(curvatures, flat)
        places = simd.where(gains > best, at, places)
        best = simd.maximum(gains, best)
    return _peak(best, places)[1]


@inline
def _shift(
    table: np.ndarray, cache: np.ndarray, rising: int, falling: int, step: float
) -> tuple[float, int, float]:
    """Update the gradient for a step; return the greatest rise, its row, and the least fall."""
    n = table.shape[1]
    best, places = simd.full_like(simd.load(table, 0, WIDTH), -np.inf), simd.iota(WIDTH) * 0
    least = -best
    for at in range(0, n, WIDTH):
        change = simd.load(cache, falling * n + at, WIDTH) - simd.load(
            cache, rising * n + at, WIDTH
        )
        gradient = simd.fma(change, step, simd.load(table, at, WIDTH))
        simd.store(table, at, gradient)
        rises = gradient + simd.load(table, RISE * n + at, WIDTH)
        places = simd.where(rises > best, at, places)
        best = simd.maximum(rises, best)
        least = simd.minimum(gradient + simd.load(table, FALL * n + at, WIDTH), least)
    top, i = _peak(best, places)
    return top, i, simd.reduce_min(least)


@kernel
def take_steps(
    box: Box,
    weights: np.ndarray,
    table: np.ndarray,
    cache: np.ndarray,
    slots: np.ndarray,
    goal: float,
    most_steps: int,
) -> tuple[int, float, float]:
    """Step until the admitted rows violate by at most `goal`.

    The kernel row of row i is cache[slots[i]]. Returns the steps taken, and the greatest rise and
    least fall that remain. The rise is infinite if the objective has no maximum.
    """
    rising = falling = n_steps = 0
    step = 0.0
    while True:
        top, i, bottom = _shift(table, cache, rising, falling, step)
        if not top - bottom > goal or n_steps == most_steps:
            return n_steps, top, bottom
        j = _partner(table, cache, slots[i], i, top)
        slope = top - (table[GRADIENT, j] + table[FALL, j])
        if not slope > 0:  # the gains underflowed
            return n_steps, top, bottom
        rising, falling = slots[i], slots[j]
        curvature = np.float64(table[DIAGONAL, i]) + table[DIAGONAL, j] - 2 * cache[rising, j]
        # The objective has a kink at zero, so a step ends there as it does at a bound.
        ceiling = 0.0 if weights[i] < 0 else box.high[i]
        floor = 0.0 if weights[j] > 0 else box.low[j]
        headroom, legroom = ceiling - weights[i], weights[j] - floor
        step = min(min(headroom, legroom), slope / max(curvature, 0.0))
        if step == np.inf:
            return n_steps, step, bottom
        weights[i] = ceiling if step == headroom else min(weights[i] + step, ceiling)
        weights[j] = floor if step == legroom else max(weights[j] - step, floor)
        table[RISE, i], table[FALL, i] = _offsets(box, i, weights[i])
        table[RISE, j], table[FALL, j] = _offsets(box, j, weights[j])
        n_steps += 1


@kernel
def admit(
    table: np.ndarray,
    slots: np.ndarray,
    admitted: np.ndarray,
    first: int,
    stop: int,
    top: float,
    bottom: float,
    tolerance: float,
) -> tuple[int, float]:
    """Admit the worst waiting rows as admitted[first:stop], unless the block meets `tolerance`.

    `top` and `bottom` are the extreme slopes of the rows admitted before. Returns how many rows are
    now admitted, and the violation to which they are to be solved next: negative if none is left.
    """
    violation, count = -np.inf, first
    for round_ in range((stop - first + 1) // 2 + 1):
        rise, i = _steepest(table, WAITING_RISE, 1)
        fall, j = _steepest(table, WAITING_FALL, -1)
        if round_ == 0:
            violation = max(top, rise) - min(bottom, -fall)
        before = count
        for side in range(2):
            row = j if side else i
            is_worse = -fall < max(top, bottom) if side else rise > min(top, bottom)
            if first == 0:
                is_worse = (fall if side else rise) > -np.inf
            if is_worse and violation > tolerance and count < stop and slots[row] < 0:
                table[RISE, row], table[WAITING_RISE, row] = table[WAITING_RISE, row], -np.inf
                table[FALL, row], table[WAITING_FALL, row] = table[WAITING_FALL, row], np.inf
                slots[row], admitted[count] = count, row
                count += 1
        if count == before:
            break
    if not violation > tolerance:
        return count, -1.0
    return count, max(tolerance, violation / 2) if count > first else tolerance


@kernel
def combine_rows(cache: np.ndarray, changes: np.ndarray, out: np.ndarray) -> None:
    """Add changes @ cache to `out` in float64, free of the rounding that steps accumulate."""
    for slot in range(changes.size):
        change = changes[slot]
        if change != 0:
            for position in range(out.size):
                out[position] += change * cache[slot, position]
