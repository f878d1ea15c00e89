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
from fastml._kernels.linear.rows import (
    Rows,
    entry,
    prefetch_row,
    prefetch_span,
    row_add,
    row_dot,
    span,
)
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
        prefetch_row(X, order[min(place + 2 * AHEAD, stop - 1)])
        later = order[min(place + 5 * AHEAD, stop - 1)]
        prefetch_span(X, later)
        simd.prefetch(problem.lengths, later)
        first = later if duals.ndim == 1 else later * MACHINES
        simd.prefetch(problem.targets, first)
        simd.prefetch(problem.costs, first)
        simd.prefetch(duals, first)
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


@kernel
def extrapolate(
    X: Rows,
    problem: DualProblem,
    loss: Loss,
    start: int,
    stop: int,
    momentum: float,
    before: np.ndarray,
    duals: np.ndarray,
    coef: np.ndarray,
) -> float:
    """Move the rows' duals on by a share of their way from `before`, but not past zero or a bound.

    `before` becomes what they were. Return their terms of the dual objective, as it was.
    """
    last, softness = len(coef) - 1, max(0.5 / loss.stiffness, 1e-200)  # never subnormal
    intercept = _read(coef, last)
    value = zero = simd.full_like(intercept, 0.0)
    for row in range(start, stop):
        old, older = _read(duals, row), _read(before, row)
        target, cost = _read(problem.targets, row), _read(problem.costs, row)
        sign = target if loss.is_signed else simd.full_like(target, 1.0)
        value += old * (target * sign - old * softness / cost)
        value -= simd.absolute(old) * loss.epsilon
        if simd.any_lane(old != older):
            low = simd.where(old < 0.0, cost * loss.low, zero)
            high = simd.where(old > 0.0, cost * loss.high, zero)
            new = _nearest(old + (old - older) * momentum, (zero, low, high))
            _write(before, row, old)
            _write(duals, row, new)
            _add(X, row, (new - old) * sign, coef)
            intercept += (new - old) * sign * problem.bias
    _write(coef, last, intercept)
    return simd.reduce_sum(value)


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
