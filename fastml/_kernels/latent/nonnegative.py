"""Steps that improve the rows of a non-negative factor, with the other factor fixed.

Both sweeps return the violation of the optimality conditions met in their first round.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import panel_width
from fastml._runtime.jit import REORDER, inline, kernel

FLOOR = float(np.finfo(np.float32).eps)
NEGLIGIBLE = 1e-18  # products of smaller factors would be subnormal, which is slow


@kernel(fastmath=REORDER)
def push(old: np.ndarray, new: np.ndarray, share: float, ahead: np.ndarray) -> tuple[float, float]:
    """Go on past `new` by a share of the step, but not below zero. Return the sum, and squares'."""
    total, squares, rate = 0.0, 0.0, new.dtype.type(share)
    for i in range(new.size):
        value = new.flat[i] + rate * (new.flat[i] - old.flat[i])
        ahead.flat[i] = value = value if value > 0 else new.dtype.type(0)
        total, squares = total + value, squares + value * value
    return total, squares


@kernel
def rescale(factor: np.ndarray, up: np.ndarray, down: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to factor * up / down, and any negligible result to zero."""
    number, greatest = out.dtype.type, simd.convert(simd.splat(0.0), out.dtype)
    for i in range(0, out.size, simd.LANES):
        above, below = simd.load_first(up, i, out.size - i), simd.load_first(down, i, out.size - i)
        new = above / simd.where(below > 0, below, FLOOR) * simd.load_first(factor, i, out.size - i)
        simd.store_first(out, i, out.size - i, new)
        greatest = simd.maximum(greatest, new)
    least = number(NEGLIGIBLE) * simd.reduce_max(greatest)
    for i in range(out.size):
        out.flat[i] = number(0) if out.flat[i] < least else out.flat[i]


@inline
def _pull(panels: np.ndarray, gram: np.ndarray, l2: float, j: int) -> tuple[Any, Any]:
    """Return the rows' weight j, and minus the objective's slope in it."""
    width = panel_width(panels)
    weights = simd.load(panels, (0, j, 0), width)
    pull = simd.fma(weights, -l2, simd.load(panels, (1, j, 0), width))
    for i in range(len(gram)):
        pull = simd.fma(simd.load(panels, (0, i, 0), width), -gram[j, i], pull)
    return weights, pull


@kernel
def sweep_complete(
    gram: np.ndarray,
    cross: np.ndarray,
    l1: float,
    l2: float,
    order: np.ndarray,
    n_sweeps: int,
    tol: float,
    measures: bool,
    panels: np.ndarray,
    start: np.ndarray,
    factor: np.ndarray,
    is_moving: np.ndarray,
) -> tuple[float, float]:
    """Lower w (gram + l2) w' - 2 w (cross - l1)' for each row w of `start`, and set `factor` to w.

    A row stops moving once a sweep changes its fit by at most the share `tol`, in squares. Rows
    are the lanes of two panels. If it `measures`, it also returns that objective's sum.
    """
    width, (n_rows, k), violation, objective = panel_width(panels), factor.shape, 0.0, 0.0
    for first in range(0, n_rows, width):
        count = min(width, n_rows - first)
        for lane in range(width):
            for j in range(k):
                panels[0, j, lane] = start[first + lane, j] if lane < count else 0
                panels[1, j, lane] = cross[first + lane, j] - l1 if lane < count else 0
        excess = zero = simd.full_like(simd.load(panels, 0, width), 0)
        for sweep in range(n_sweeps):
            excess = zero
            for j in order:
                (old, pull), curvature = _pull(panels, gram, l2, j), gram[j, j] + l2
                if sweep == 0:
                    violation += simd.reduce_sum(simd.maximum(pull, simd.where(old > 0, -pull, 0)))
                if curvature > 0:
                    new = simd.maximum(simd.fma(pull, 1 / curvature, old), 0)
                    simd.store(panels, (0, j, 0), new)
                    excess += ((new - old) * (new - old) - new * new * tol) * curvature
            if simd.reduce_max(excess) <= 0:
                break
        for j in range(k if measures else 0):
            weights, pull = _pull(panels, gram, l2, j)
            terms = weights * (pull + simd.load(panels, (1, j, 0), width))
            objective -= simd.reduce_sum(simd.convert(terms, np.float64))
        for lane in range(count):
            is_moving[first + lane] = simd.lane(excess, lane) > 0
            for j in range(k):
                factor[first + lane, j] = panels[0, j, lane]
    return violation, objective


@kernel(fastmath=REORDER)
def sweep_observed(
    X: np.ndarray,
    other: np.ndarray,
    l1: float,
    l2: float,
    order: np.ndarray,
    n_sweeps: int,
    scratch: np.ndarray,
    factor: np.ndarray,
    is_moving: np.ndarray,
) -> tuple[float, float]:
    """Fit factor @ other to the entries of X that are not NaN. Also return the squared error.

    A row stops early once it no longer moves. `scratch` holds two rows like those of X.
    """
    n_columns, rest, seen = X.shape[1], scratch[0], scratch[1]
    zero, violation, error = X.dtype.type(0), 0.0, 0.0
    for row in range(len(X)):
        for i in range(n_columns):
            seen[i] = X[row, i] == X[row, i]
            rest[i] = X[row, i] if seen[i] else zero
        for j in order:
            weight = factor[row, j]
            for i in range(n_columns):
                rest[i] -= weight * seen[i] * other[j, i]
        for sweep in range(n_sweeps):
            moved = size = 0.0
            for j in order:
                overlap = length = zero
                for i in range(n_columns):
                    overlap += rest[i] * other[j, i]
                    length += seen[i] * other[j, i] * other[j, i]
                old = factor[row, j]
                pull, curvature = overlap - l1 - l2 * old, length + l2
                if sweep == 0:
                    violation += abs(pull) if old > 0 else max(pull, 0.0)
                factor[row, j] = max(old + pull / curvature, 0.0) if curvature > 0 else 0.0
                change = factor[row, j] - old
                if change != 0:
                    for i in range(n_columns):
                        rest[i] -= change * seen[i] * other[j, i]
                moved, size = moved + curvature * change * change, size + curvature * old * old
            is_moving[row] = moved > 1e-13 * size
            if not is_moving[row]:
                break
        squares = zero
        for i in range(n_columns):
            squares += rest[i] * rest[i]
        error += squares
    return violation, error
