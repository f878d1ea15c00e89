"""The line search that the Newton-like solvers share."""

import math
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

ROUNDING = 1e-14  # of a sum of losses, relative to it
GREATEST_SPIKE = 1e11  # beyond, rounding hides whether the rest of its column has been fitted
_SUFFICIENT_DECREASE = 1e-4
_REFINEMENTS = 8


def line_search(
    probe: Callable[[float], tuple[float, float, T]], value: float, promise: float, spike: float
) -> T | None:
    """Return what `probe` gave at a good length up to 1 on a convex function, if there is one.

    `probe(length)` gives the value and the slope there; at 0 they are `value` and `-promise`. A
    shortened step must also flatten the slope (Wolfe): one that stops before the kink which cut
    it short would only lead to the same direction again. Values are coarser beside a `spike`.
    """
    low, low_value, low_slope, best, refinements = 0.0, value, -promise, None, 0
    length, high, high_value, high_slope = 1.0, 1.0, math.inf, math.inf
    noise = max(100 * ROUNDING, 1e-17 * min(spike, GREATEST_SPIKE)) * value
    is_noise = promise < noise  # values tell nothing by now, but slopes do
    for _ in range(3 if is_noise and spike == 1 else 40):
        reached, slope, result = probe(length)
        if is_noise:
            is_better = reached < value + 100 * noise and slope < 0.9 * promise
        else:
            is_better = value - reached >= _SUFFICIENT_DECREASE * length * promise
        if not is_better:
            high, high_value, high_slope = length, reached, slope
        elif length == 1 or slope > -0.5 * promise or refinements == _REFINEMENTS:
            return result
        else:
            low, low_value, low_slope, best = length, reached, slope, result
            refinements += 1
        # Aim at the minimum of a parabola and a line, in either order, that fit both ends.
        width, share = high - low, 0.1
        rise, turn = high_value - low_value - low_slope * width, high_slope - low_slope
        if 0 < rise < math.inf and 0 < turn < math.inf:
            bending, vertex = 2 * rise / turn / width, -low_slope / turn
            share = 1 - bending * (1 - vertex) if bending <= 1 else (2 - bending) * vertex
        length = low + width * min(max(share, 0.05), 0.9 if best is not None else 0.5)
    return best
