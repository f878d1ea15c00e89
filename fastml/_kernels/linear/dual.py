"""Dual coordinate descent with shrinking (Hsieh et al., 2008), for any piecewise loss.

The primal is |coef|**2 / 2 + sum of cost * loss, and coef = sum of dual * sign * row throughout.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.losses import Loss
from fastml._kernels.linear.order import AHEAD
from fastml._kernels.linear.rows import Rows, prefetch_row, row_add, row_dot
from fastml._runtime.jit import inline, kernel

# Over-relaxation. What rows share, such as the intercept, makes exact steps too short.
_OVERSHOOT = 1.3


class DualProblem(NamedTuple):
    """Each row's target, cost and squared length, and the value of the intercept's column."""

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
) -> tuple[int, float, float]:
    """Optimise the duals of order[start:stop] in turn.

    Rows move up to order[kept:], except those that would stay at a bound even if their score were
    off by `slack`. Return where the kept rows end, the worst violation of optimality, and the
    rows' share of the duality gap if the loss is smooth.
    """
    worst, gap, bias = 0.0, 0.0, problem.bias
    for place in range(start, stop):
        prefetch_row(X, order[min(place + AHEAD, stop - 1)])
        row = order[place]
        target, cost, old = problem.targets[row], problem.costs[row], duals[row]
        sign = target if loss.is_signed else 1.0
        softness = 1.0 / (loss.stiffness * cost)
        curvature = problem.lengths[row] + bias * bias + softness
        score = row_dot(X, row, coef) + coef[-1] * bias
        reach = _OVERSHOOT / curvature
        aim = old + ((target - score) * sign - old * softness) * reach
        box = loss.epsilon * reach, loss.low * cost, loss.high * cost
        new = _nearest(aim, box)
        if new != old:
            violation = abs(new - old) / reach
            worst = max(worst, violation)
            gap += violation * violation * cost
            duals[row] = new
            row_add(X, row, (new - old) * sign, coef)
            coef[-1] += (new - old) * sign * bias
        elif _nearest(aim - slack * reach, box) == _nearest(aim + slack * reach, box):
            continue
        order[place] = order[kept]
        order[kept] = row
        kept += 1
    return kept, worst, gap * loss.stiffness / 2


@inline
def _nearest(aim: float, box: tuple[float, float, float]) -> float:
    dead_zone, low, high = box
    return min(max(aim - min(max(aim, -dead_zone), dead_zone), low), high)
