"""Stochastic gradient descent in which a step costs only the non-zeros of its rows.

The coefficients are scale * stored, so L2 decay is one multiplication (Bottou, 2012), and L1
reaches a coefficient when a row next touches it (Tsuruoka, Tsujii and Ananiadou, 2009).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.losses import Loss, derivatives
from fastml._kernels.linear.order import AHEAD
from fastml._kernels.linear.rows import Rows, entry, prefetch_row, row_add, row_dot, span
from fastml._runtime.jit import inline, kernel

FOLLOW, CAPPED, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(4)


class Schedule(NamedTuple):
    """Update t has the rate eta / (t + delay)**power, which `rule` may change for each row."""

    eta: float
    delay: float
    power: float
    rule: int
    l1: float
    l2: float
    intercept_rate: float
    batch_size: int


class Examples(NamedTuple):
    """Each row's target and weight, and its squared length if the rule needs that."""

    targets: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray


@kernel
def descend_rows(
    X: Rows,
    examples: Examples,
    loss: Loss,
    schedule: Schedule,
    order: np.ndarray,
    t: float,
    steps: np.ndarray,
    coef: np.ndarray,
    l1_paid: Any,
    total: Any,
) -> float:
    """Update `coef`, whose last element is the intercept, on batches of rows from update t on.

    Return the weighted loss that the rows met. `steps` is scratch for a batch. `l1_paid` is None
    or what L1 has moved each coefficient, then what it may; `total` is None or sums the iterates.
    """
    met, scale, scale_sum = 0.0, 1.0, 0.0
    for first in range(0, order.size, schedule.batch_size):
        last = min(first + schedule.batch_size, order.size)
        rate = _rate(schedule, t)
        for place in range(first, last):
            coming = order[min(place + AHEAD, order.size - 1)]
            prefetch_row(X, coming)
            simd.prefetch(examples.targets, coming)
            simd.prefetch(examples.weights, coming)
            row = order[place]
            score, target = row_dot(X, row, coef) * scale + coef[-1], examples.targets[row]
            values, slopes, _ = derivatives(loss, simd.splat(score, 1), simd.splat(target, 1))
            value, slope = simd.lane(values, 0), simd.lane(slopes, 0)
            met += value * examples.weights[row]
            steps[place - first] = -slope * _reach(schedule, rate, examples, row, loss, value)

        scale *= max(1.0 - rate * schedule.l2, 0.0)
        if scale < 1e-6:
            _settle(scale, scale_sum, coef, total)
            scale, scale_sum = 1.0, 0.0
        share = 1.0 / (last - first)
        for place in range(first, last):
            step = steps[place - first] * share
            if step != 0:
                row_add(X, order[place], step / scale, coef)
                coef[-1] += step * schedule.intercept_rate
                if total is not None:
                    row_add(X, order[place], -scale_sum * step / scale, total)
        if l1_paid is not None:
            l1_paid[-1] += rate * schedule.l1
            for place in range(first, last):
                start, stop = span(X, order[place])
                for position in range(start, stop):
                    _pay_l1(entry(X, start, position)[0], scale, scale_sum, coef, l1_paid, total)
        if total is not None:
            scale_sum += scale
            total[-1] += coef[-1]
        t += 1
    if l1_paid is not None:
        for column in range(coef.size - 1):
            _pay_l1(column, scale, scale_sum, coef, l1_paid, total)
    _settle(scale, scale_sum, coef, total)
    return met


@inline
def _rate(schedule: Schedule, t: float) -> float:
    time = t + schedule.delay
    if schedule.power == 0:
        return schedule.eta
    if schedule.power == 1:
        return schedule.eta / time
    if schedule.power == 0.25:  # the default, at a fraction of the cost of a general power
        return schedule.eta / math.sqrt(math.sqrt(time))
    return schedule.eta / time**schedule.power


@inline
def _reach(
    schedule: Schedule, rate: float, examples: Examples, row: int, loss: Loss, value: float
) -> float:
    """Return the factor on a row's slope."""
    weight = examples.weights[row]
    if schedule.rule == FOLLOW:
        return rate * weight
    length = examples.lengths[row]
    if schedule.rule == CAPPED:  # never past the minimum of the row's own loss
        return min(rate * weight, 1.0 / (loss.stiffness * (length + schedule.intercept_rate)))
    if schedule.rule == PASSIVE_AGGRESSIVE_1:
        return weight * min(rate, value / length) if length > 0 else 0.0
    return weight * value / (length + 0.5 / rate)


@inline
def _pay_l1(column: int, scale: float, scale_sum: float, coef: Any, paid: Any, total: Any) -> None:
    old, due = coef[column] * scale, paid[-1]
    change = min(max(-old, -due - paid[column]), due - paid[column])
    paid[column] += change
    coef[column] = (old + change) * (1.0 / scale)
    if total is not None:
        total[column] -= scale_sum * change * (1.0 / scale)


@inline
def _settle(scale: float, scale_sum: float, coef: np.ndarray, total: Any) -> None:
    """Fold the scale into the stored coefficients, and the iterates so far into `total`."""
    for column in range(coef.size - 1):
        if total is not None:
            total[column] += scale_sum * coef[column]
        coef[column] *= scale
