"""Dual coordinate descent with shrinking (Hsieh et al., 2008), for any piecewise loss.

The primal is |coef|**2 / 2 + sum of cost * loss, and coef = sum of dual * sign * row throughout.

Arrays have an element for each row or column, or else `MACHINES` of them: problems on the same
rows then run side by side in the lanes of a vector, and read each sparse row only once.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.losses import Loss
from fastml._kernels.linear.order import AHEAD
from fastml._kernels.linear.rows import Rows, entry, prefetch_row, row_add, row_dot, span
from fastml._runtime.jit import inline, kernel

MACHINES = 4

# Over-relaxation. What rows share, such as the intercept, makes exact steps too short.
_OVERSHOOT = 1.3


class DualProblem(NamedTuple):
    """Each row's targets, positive costs and squared length, and the intercept's column's value."""

    targets: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray
    bias: float


@kernel
def dual_sweep(
    X: Rows,
    problem: DualProblem,
    loss: Loss,
    order: np.ndarray,
    start: int,
    stop: int,
    kept: int,
    slack: float,
    duals: np.ndarray,
    coef: np.ndarray,
    gaps: np.ndarray,
) -> tuple[int, float]:
    """Optimise the duals of order[start:stop] in turn.

    Rows move up to order[kept:], except those that would stay at a bound even if their score were
    off by `slack`. Return where the kept rows end, and the worst violation of optimality. If the
    loss is smooth, the rows' share of the duality gap is added to gaps[0].
    """
    bias, last, gap = problem.bias, len(coef) - 1, _read(gaps, 0)
    worst, intercept = simd.full_like(gap, 0.0), _read(coef, last)
    for place in range(start, stop):
        prefetch_row(X, order[min(place + AHEAD, stop - 1)])
        row = order[place]
        target, cost = _read(problem.targets, row), _read(problem.costs, row)
        old, sign = _read(duals, row), target if loss.is_signed else simd.full_like(target, 1.0)
        softness = 1.0 / (cost * loss.stiffness)
        curvature = (softness + (problem.lengths[row] + bias * bias)) * (1.0 / _OVERSHOOT)
        reach, score = 1.0 / curvature, _scores(X, row, coef) + intercept * bias
        aim = old + ((target - score) * sign - old * softness) * reach
        box = reach * loss.epsilon, cost * loss.low, cost * loss.high
        new = _nearest(aim, box)
        if simd.any_lane(new != old):
            violation = simd.absolute(new - old) * curvature
            worst = simd.maximum(worst, violation)
            gap += violation * violation * cost * (loss.stiffness / 2)
            _write(duals, row, new)
            _add(X, row, (new - old) * sign, coef)
            intercept += (new - old) * sign * bias
        elif not simd.any_lane(
            _nearest(aim - reach * slack, box) != _nearest(aim + reach * slack, box)
        ):
            continue
        order[place] = order[kept]
        order[kept] = row
        kept += 1
    _write(coef, last, intercept)
    _write(gaps, 0, gap)
    return kept, simd.reduce_max(worst)


@inline
def _nearest(aim: Any, box: tuple[Any, Any, Any]) -> Any:
    dead_zone, low, high = box
    shrunk = aim - simd.minimum(simd.maximum(aim, -dead_zone), dead_zone)
    return simd.minimum(simd.maximum(shrunk, low), high)


@inline
def _read(array: np.ndarray, index: int) -> Any:
    if array.ndim == 1:
        return simd.load(array, index, 1)
    return simd.load(array, index * MACHINES, MACHINES)


@inline
def _write(array: np.ndarray, index: int, lanes: Any) -> None:
    simd.store(array, index if array.ndim == 1 else index * MACHINES, lanes)


@inline
def _scores(X: Rows, row: int, coef: np.ndarray) -> Any:
    if coef.ndim == 1:
        return simd.splat(row_dot(X, row, coef), 1)
    start, stop = span(X, row)
    even = odd = simd.splat(0.0, MACHINES)
    for position in range(start, stop):
        column, value = entry(X, start, position)
        even, odd = odd, simd.fma(_read(coef, column), value, even)  # two chains hide the latency
    return even + odd


@inline
def _add(X: Rows, row: int, factors: Any, coef: np.ndarray) -> None:
    if coef.ndim == 1:
        row_add(X, row, simd.lane(factors, 0), coef)
    else:
        start, stop = span(X, row)
        for position in range(start, stop):
            column, value = entry(X, start, position)
            _write(coef, column, simd.fma(factors, value, _read(coef, column)))
